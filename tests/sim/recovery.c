/* What must hold once the faults stop. */
#include "tests/sim/attacker.h"

/* Longer than nodes hold a time-out against each other. */
#define RECOVERY_MS 240000

/* For a key that the administrator never heard of, the first free entry, which is all zeros. */
static size_t story_of(const sim *s, const uint8_t *id)
{
    size_t i = 0;
    while (i < s->key_count && !neph_id_equal(s->keys[i].id, id))
        i++;
    return i;
}

/* A new key whose certificate comes after a holder has retired or gone is an orphan: that node can
 * neither erase its share nor help to move it. Nobody has been promised the key, and it is
 * destroyed. */
static void destroy_orphans(sim *s)
{
    for (const neph_ledger_key *key = NULL;
         (key = neph_table_after(&s->truth.keys, key ? key->id : NULL));) {
        sim_key *known = &s->keys[story_of(s, key->id)];
        for (uint32_t id = 1; !known->named && id <= SIM_MAX_NODE; id++)
            if (((s->started | s->dropped) & SIM_NODE(id)) &&
                sim_holds_below(s, id, key->id, NULL) &&
                ((s->dropped & SIM_NODE(id)) || world_logged(s->w->nodes[id], "never finished")))
                known->orphan = true;
        if (!known->orphan || known->destroyed)
            continue;
        s->key_count += known == s->keys + s->key_count;
        neph_id_copy(known->id, key->id);
        known->ended = known->destroyed = true;
        sim_tell_outcome(s, "destroy an orphan",
                         puppet_set_state(s->admin, known->id, NEPH_WIRE_KEY_STATE_DESTROYED));
    }
}

/* The first of these nodes that is not current, or 0. A member holds the newest version of every
 * key and of the cluster key, under the head; a removed node holds nothing. That leaves out a key
 * whose making failed, if its only certificates went with a disk or are kept back by liars. */
static uint32_t find_laggard(const sim *s, sim_nodes nodes)
{
    const sim_nodes truthful = s->lie_kinds ? ~s->liars : s->started;
    for (uint32_t id = 1; id <= SIM_MAX_NODE; id++) {
        const neph_version *roster = s->truth.roster->version;
        if ((nodes & SIM_NODE(id)) &&
            ((sim_members(sim_head(s)) & SIM_NODE(id))
                 ? roster->document != sim_head(s) || !sim_share(s, id, roster->key_ids[0])
                 : sim_holds_below(s, id, roster->key_ids[0], NULL)))
            return id;
        neph_cursor at = {0};
        for (const neph_ledger_key *key;
             (nodes & SIM_NODE(id)) && (key = neph_table_next(&s->truth.keys, &at));) {
            if (!s->keys[story_of(s, key->id)].named && !sim_is_certified_on(s, truthful, key->id))
                continue;
            const bool member = sim_members(sim_head(s)) & SIM_NODE(id);
            if (member && !sim_is_destroyed(s, key->id)
                    ? key->version->document != sim_head(s) || !sim_share(s, id, key->id)
                    : sim_holds_below(s, id, key->id, NULL) &&
                          (member || !s->keys[story_of(s, key->id)].orphan))
                return id;
        }
    }
    return 0;
}

static void await_current(sim *s, sim_nodes nodes, const char *when)
{
    for (const uint64_t end_ms = s->w->now_ms + RECOVERY_MS; find_laggard(s, nodes);) {
        if (s->w->now_ms > end_ms)
            sim_fail(s, "node %u does not become current %s", find_laggard(s, nodes), when);
        destroy_orphans(s);
        sim_readmit_exiles(s);
        world_run(s->w, 100);
    }
}

static void await_refresh(sim *s, const char *when)
{
    const neph_ledger_key *key = neph_ledger_key_by_id(&s->truth, s->keys[0].id);
    uint8_t before[NEPH_HASH_SIZE];
    neph_id_copy(before, key->version->hash);
    for (const uint64_t end_ms = s->w->now_ms + RECOVERY_MS;
         neph_id_equal(before, key->version->hash);) {
        if (s->w->now_ms > end_ms)
            sim_fail(s, "no refresh succeeds %s", when);
        sim_order_refresh(s);
        WORLD_RUN_UNTIL(s->w, !neph_id_equal(before, key->version->hash), 5000);
    }
}

/* Every member takes part in it, so none is locked out. */
static void await_rotation(sim *s)
{
    const neph_since before = neph_version_since(s->truth.roster->version);
    const uint64_t end_ms = s->w->now_ms + RECOVERY_MS;
    for (size_t i = 0; i < sim_head(s)->body.nodes_count; i++) {
        const uint32_t id = sim_head(s)->body.nodes[i].id;
        while (neph_since_compare(s->keyrings[id].certified, before) <= 0) {
            if (s->w->now_ms > end_ms)
                sim_fail(s, "node %u replaces its link key no more", id);
            sim_order_refresh(s);
            WORLD_RUN_UNTIL(s->w, neph_since_compare(s->keyrings[id].certified, before) > 0, 5000);
        }
    }
}

static neph_result try_to_sign(sim *s, const sim_key *key)
{
    uint8_t digest[32];
    seeded_fill(&s->dice, digest, sizeof digest);
    return puppet_sign(s->admin, s->w->combiners[0], key->id, NEPH_SPAN_OF(digest));
}

static void await_signature(sim *s, const sim_key *key, const char *when)
{
    neph_result result;
    for (const uint64_t end_ms = s->w->now_ms + RECOVERY_MS / 4;
         (result = try_to_sign(s, key)) != NEPH_OK; world_run(s->w, 200))
        if (s->w->now_ms > end_ms)
            sim_fail(s, "key %u does not sign %s: %s", (unsigned)(key - s->keys), when,
                     neph_result_text(result));
    s->totals.signatures++;
}

/* Leaves the combiner one quorum at a time, until every member has signed. */
static void check_every_node_signs(sim *s)
{
    const neph_wire_document_t *body = &sim_head(s)->body;
    const size_t quorum = neph_document_quorum(sim_head(s));
    for (size_t first = 0; first < body->nodes_count; first += quorum) {
        for (size_t i = 0; i < body->nodes_count; i++) {
            world_process *node = s->w->nodes[body->nodes[(first + i) % body->nodes_count].id];
            world_cut(node, s->w->combiners[0], i >= quorum);
        }
        await_signature(s, &s->keys[0], "with each quorum");
    }
    world_isolate(s->w->combiners[0], false);
}

static bool all_is_reported_well(sim *s)
{
    for (size_t i = 0; i < sim_head(s)->body.nodes_count; i++) {
        neph_wire_report_t report;
        if (puppet_report(s->admin, s->w->nodes[sim_head(s)->body.nodes[i].id], &report) != NEPH_OK)
            return false;
        if (report.keys_without_share || report.keys_to_move || report.keys_to_refresh ||
            report.behind_count || report.unerased_count || report.stalled[0] ||
            report.store_error[0] || report.link_key_refused[0] || report.rotation_overdue ||
            report.stale_link_keys_count) {
            sim_tell(s,
                     "node %u reports %u without share, %u to move, %u to refresh, %u behind, "
                     "%u unerased, \"%s\", \"%s\", \"%s\"%s",
                     report.node, report.keys_without_share, report.keys_to_move,
                     report.keys_to_refresh, report.behind_count, report.unerased_count,
                     report.stalled, report.store_error, report.link_key_refused,
                     report.rotation_overdue || report.stale_link_keys_count ? ", and old link keys"
                                                                             : "");
            return false;
        }
    }
    return true;
}

/* Unlike the library, a puppet waits for ever for the greeting of a machine that has lost power. */
static void drop_puppets_links(sim *s)
{
    for (size_t i = 0; i < s->w->process_count; i++) {
        puppet_disconnect(s->admin, &s->w->processes[i]);
        puppet_disconnect(s->client, &s->w->processes[i]);
    }
}

/* An order that reached nobody is given again, so that the end is known. */
static void repeat_orders(sim *s)
{
    const neph_wire_schedule_t calm = {.interval_ms = sim_chance(s, 50) ? 0 : 15000};
    world_run(s->w, 1000);
    drop_puppets_links(s);
    sim_tell_outcome(s, "calm down", puppet_set_schedule(s->admin, calm));
    for (sim_key *key = s->keys; key < s->keys + s->key_count; key++)
        if (key->destroyed)
            sim_tell_outcome(s, "destroy again",
                             puppet_set_state(s->admin, key->id, NEPH_WIRE_KEY_STATE_DESTROYED));
}

void sim_recover(sim *s)
{
    sim_faults_end(s);
    attacker_play_on(s);
    repeat_orders(s);
    sim_readmit_exiles(s);
    s->request_gap_ms = 0;

    /* Liars stop nothing where a quorum is left without them. They can have an honest node left out
     * of a run, so the honest nodes need not all be current at one moment. */
    if (s->has_siege)
        sim_hold_out(s);
    if (s->liars && sim_can_do_without(s, s->liars)) {
        for (uint32_t id = 1; id <= SIM_MAX_NODE; id++)
            await_current(s, s->started & ~s->liars & SIM_NODE(id), "among liars");
        await_refresh(s, "among liars");
        await_signature(s, &s->keys[0], "among liars");
    }
    sim_tell(s, "the lies end");
    s->lie_kinds = 0;
    sim_lies_free(s);
    for (uint32_t id = 1; (s->liars | s->ever_stolen) && id <= SIM_MAX_NODE; id++)
        if (s->started & SIM_NODE(id)) {
            sim_weigh_and_kill(s, s->w->nodes[id]);
            world_start(s->w->nodes[id]);
        }
    /* A proven cheater is shunned until it is readmitted. */
    if (s->named & s->started & ~s->retired)
        sim_readmit(s, s->named & s->started & ~s->retired);

    await_current(s, s->started, "once faults stop");
    await_refresh(s, "once faults stop");
    await_rotation(s);
    for (const uint64_t end_ms = s->w->now_ms + RECOVERY_MS; !all_is_reported_well(s);) {
        if (s->w->now_ms > end_ms)
            sim_fail(s, "a node still reports trouble once faults stop");
        destroy_orphans(s);
        sim_readmit_exiles(s);
        puppet_forget(s->admin);
        world_run(s->w, 1000);
    }
    MUST(puppet_fetch(s->admin, s->w->nodes[sim_head(s)->body.nodes[0].id]));
    for (const sim_key *key = s->keys; key < s->keys + s->key_count; key++)
        if (key->barred && try_to_sign(s, key) == NEPH_OK)
            sim_fail(s, "a revoked key signs again");
        else if (key->named && !key->ended)
            await_signature(s, key, "once faults stop");
    check_every_node_signs(s);
}
