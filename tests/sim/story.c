/* What the administrator does while things go wrong. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/attacker.h"

/* Of every so many stories, one has the attacker and one a siege. */
#define KINDS_OF_STORY 3

static void tap(void *context, world_frame *frame)
{
    sim_check_sent(context, frame);
    sim_repairs_check_sent(context, frame);
    sim_lie(context, frame);
    attacker_tap(context, frame);
    sim_faults_aim(context, frame);
}

static void watch(void *context, const world_frame *frame)
{
    sim_note_delivered(context, frame);
    sim_repairs_note_delivered(context, frame);
    attacker_watch(context, frame);
}

static void after_write(void *context, world_process *process)
{
    if (process->original)
        sim_copy_written(context, process);
    else if (process->node)
        sim_disk_written(context, process->node);
    if (process->node)
        sim_check_store(context, process);
    attacker_after_write(context, process);
}

static void after_step(void *context, world_process *process)
{
    sim *s = context;
    sim_check_log(s, process);
    sim_check_findings(s, process);
    sim_lies_tick(s);
    sim_load_tick(s);
    sim_faults_tick(s);
    attacker_tick(s);
}

void sim_start_node(sim *s, uint32_t id)
{
    const uint32_t write_ms[] = {1, 3, 10, 40};
    s->started |= SIM_NODE(id);
    s->w->nodes[id]->write_ms = SIM_PICK(s, write_ms);
    sim_link_keys_written(s, id, true);
    world_start(s->w->nodes[id]);
}

static void create_key(sim *s)
{
    /* A run may be certified long after it was given up, so some room is left for those. */
    if (s->truth.keys.count >= SIM_MAX_KEYS / 2)
        return;
    /* P-384 and Ed25519 make a seed several times slower, so few have them. */
    const neph_curve *curve = s->seed % 50 == 49  ? &neph_p384
                              : sim_chance(s, 50) ? &neph_p256
                              : s->seed % 5 == 3  ? &neph_ed25519
                                                  : &neph_secp256k1;
    s->admin->use = curve == &neph_ed25519                    ? NEPH_WIRE_KEY_USE_SIGN_ED25519
                    : curve == &neph_secp256k1 && s->seed % 2 ? NEPH_WIRE_KEY_USE_SIGN_BIP340
                                                              : NEPH_WIRE_KEY_USE_SIGN;
    sim_key *key = &s->keys[s->key_count];
    char name[32];
    (void)snprintf(name, sizeof name, "key-%u", (unsigned)puppet_tag(s->admin));
    neph_scalar secret;
    MUST(neph_scalars_random(curve, &secret, 1, &s->dice.random));
    const bool imports = sim_chance(s, 25);
    s->making_a_key = true;
    const neph_result result = imports ? puppet_import_key(s->admin, name, curve, &secret, key->id)
                                       : puppet_create_key(s->admin, name, curve, key->id);
    s->making_a_key = false;
    sim_tell_outcome(s, imports ? "import a key" : "create a key", result);
    if (neph_id_is_zero(key->id))
        return;
    s->key_count++;
    key->named = result == NEPH_OK;
    if (key->named && !sim_is_certified_on(s, ~s->liars, key->id))
        sim_fail(s, "a key was named whose certificate no honest node has");
    sim_tell_outcome(s, "grant it", puppet_grant(s->admin, s->client->process, key->id, true));
}

/* Larger clusters refresh less often, since each refresh costs the simulator n^2. */
static void set_schedule(sim *s)
{
    const uint64_t n = sim_head(s)->body.nodes_count;
    const uint64_t intervals_ms[] = {50, 150, 150, 400, 400, 1500, 0};
    neph_wire_schedule_t schedule = {.interval_ms = SIM_PICK(s, intervals_ms) * n * n / 9};
    schedule.signatures = sim_chance(s, 25) ? sim_roll(s, 2, 20) : 0;
    sim_tell(s, "refresh every %u ms or %u signatures", (unsigned)schedule.interval_ms,
             (unsigned)schedule.signatures);
    sim_tell_outcome(s, "schedule", puppet_set_schedule(s->admin, schedule));
}

void sim_order_refresh(sim *s)
{
    sim_tell(s, "order a refresh");
    puppet_order_refresh(s->admin);
}

static void end_key(sim *s)
{
    if (s->key_count < 2)
        return;
    sim_key *key = &s->keys[sim_roll(s, 1, s->key_count - 1)];
    /* The receipts are those of the head's members, and say nothing of another document's. */
    const bool settled =
        neph_ledger_key_by_id(&s->truth, key->id)->version->document == sim_head(s);
    key->ended = true;
    key->destroyed |= sim_chance(s, 30);
    const neph_result result = puppet_set_state(s->admin, key->id,
                                                key->destroyed ? NEPH_WIRE_KEY_STATE_DESTROYED
                                                               : NEPH_WIRE_KEY_STATE_REVOKED);
    sim_tell_outcome(s, key->destroyed ? "destroy a key" : "revoke a key", result);
    key->barred |= settled && result == NEPH_OK;
    if (key->barred && sim_chance(s, 50))
        sim_tell_outcome(s, "resume it",
                         puppet_set_state(s->admin, key->id, NEPH_WIRE_KEY_STATE_ACTIVE));
}

typedef struct shape {
    uint32_t t, n;
} shape;

static void begin(sim *s)
{
    static const shape any[] = {{1, 3}, {1, 3}, {1, 4}, {1, 4}, {1, 4},
                                {1, 5}, {2, 5}, {2, 6}, {2, 7}, {3, 8}};
    static const shape robust[] = {{1, 4}, {1, 4}, {1, 4}, {1, 4}, {2, 7}, {2, 7}, {3, 10}};
    const shape size = s->has_siege ? SIM_PICK(s, robust) : SIM_PICK(s, any);
    world *w = s->w = world_make(size.t, size.n, s->seed);
    sim_tell(s, "t is %u, and n %u", size.t, size.n);
    w->context = s;
    w->tap = tap;
    w->watch = watch;
    w->after_write = after_write;
    w->after_step = after_step;
    w->least_delay_ms = sim_chance(s, 20) ? (uint32_t)sim_roll(s, 2, 25) : 1;
    w->most_delay_ms = w->least_delay_ms + (uint32_t)sim_roll(s, 0, 8);
    sim_learn_document(s, neph_buffer_span(&w->parties->first));

    s->admin = puppet_make(w->administrators[0]);
    s->client = puppet_make(w->clients[0]);
    for (uint32_t id = 1; id <= size.n; id++)
        sim_start_node(s, id);
    for (size_t i = 0; i < NEPH_COUNT(w->combiners); i++) {
        w->combiners[i]->prefetch = sim_chance(s, 70);
        world_start(w->combiners[i]);
    }
    world_run(w, 500);
    world_start_cluster(w);
    MUST(puppet_enrol(s->admin, s->client->process, true));
    create_key(s);
    if (!s->keys[0].named)
        sim_fail(s, "a healthy cluster made no key");
    set_schedule(s);
}

/* Each seed has only some kinds of fault and of lie, which takes it deeper into those. */
static void let_trouble_loose(sim *s)
{
    const uint64_t gaps_ms[] = {100, 250, 250, 600, 1500};
    const uint32_t t = sim_head(s)->body.threshold;
    s->request_gap_ms = sim_roll(s, 60, 400);
    s->fault_gap_ms = SIM_PICK(s, gaps_ms);
    s->fault_kinds = (uint32_t)seeded_next(&s->dice);
    s->lie_kinds = seeded_next(&s->dice);
    s->lie_kinds &= seeded_next(&s->dice);
    /* The attacker needs all of t for itself. */
    attacker_let_loose(s);
    for (uint64_t count = s->attacker    ? 0
                          : s->has_siege ? t
                                         : sim_roll(s, 0, t);
         count > 0; count--) {
        const uint32_t liar = sim_pick_node(s, s->started & ~s->liars);
        s->liars |= SIM_NODE(liar);
        sim_tell(s, "node %u lies", liar);
    }
    sim_plot_begin(s);
    sim_signing_lies_begin(s);
}

static void administer(sim *s)
{
    void (*const orders[])(sim * s) = {
        create_key,         create_key,         create_key,     set_schedule,
        sim_order_refresh,  sim_order_refresh,  end_key,        sim_change_members,
        sim_change_members, sim_readmit_a_node, sim_drop_a_node};
    /* A siege keeps its members, and has its own length. */
    const size_t kinds = NEPH_COUNT(orders) - (s->has_siege ? 4 : 0);
    for (const uint64_t end_ms = s->w->now_ms + sim_roll(s, 4000, s->has_siege ? 6000 : 20000);
         s->w->now_ms < end_ms;) {
        orders[sim_roll(s, 0, kinds - 1)](s);
        puppet_forget(s->admin);
        world_run(s->w, sim_roll(s, 1, 2000));
    }
}

sim_totals sim_play(uint64_t seed)
{
    sim *s = sim_allocate(sizeof *s);
    s->seed = seed;
    seeded_init(&s->dice, ~seed);
    s->has_siege = seed % KINDS_OF_STORY == 1;
    if (seed % KINDS_OF_STORY == 0)
        attacker_make(s);
    sim_secrets_begin(s);
    begin(s);
    let_trouble_loose(s);
    administer(s);
    sim_recover(s);

    sim_totals totals = s->totals;
    totals.steps = s->w->steps;
    totals.virtual_ms = s->w->now_ms;
    totals.trace = s->w->trace;
    sim_plot_end();
    world_free(s->w);
    sim_secrets_end(s);
    attacker_free(s);
    sim_disks_free(s);
    sim_link_keys_free(s);
    sim_wire_free(s);
    sim_repairs_free(s);
    neph_table_free(&s->forged, free);
    neph_buffer_free(&s->requests);
    neph_buffer_free(&s->complaints);
    neph_ledger_free(&s->truth);
    free(s);
    return totals;
}
