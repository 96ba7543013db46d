/* What each node's disk holds, read afresh after every write, and the rules about it. Only a write
 * or a new certificate can break one, so checking then is checking after every step. */
#include <stdlib.h>
#include <string.h>

#include "node/core/store.pb.h"
#include "tests/sim/attacker.h"
#include "threshold/feldman.h"

#define EACH_HOLDING(holding, view) SIM_EACH (const sim_holding, holding, &(view)->holdings)

bool sim_lists(const neph_buffer *ids, const uint8_t *id)
{
    for (size_t at = 0; at < ids->size; at += NEPH_HASH_SIZE)
        if (neph_id_equal(ids->data + at, id))
            return true;
    return false;
}

bool sim_is_destroyed(const sim *s, const uint8_t *key)
{
    for (size_t i = 0; i < s->key_count; i++)
        if (s->keys[i].destroyed && neph_id_equal(s->keys[i].id, key))
            return true;
    return false;
}

size_t sim_index_in(const neph_version *version, const uint8_t *key)
{
    for (size_t i = 0; i < version->header.count; i++)
        if (neph_id_equal(version->key_ids[i], key))
            return i;
    return NEPH_NOT_LISTED;
}

static const sim_holding *find_holding(const sim_view *view, const uint8_t *hash)
{
    EACH_HOLDING (holding, view)
        if (neph_id_equal(holding->of->hash, hash))
            return holding;
    return NULL;
}

const sim_holding *sim_holding_of(const sim *s, uint32_t node, const uint8_t *hash)
{
    return find_holding(&s->views[node], hash);
}

const neph_version *sim_newest(const sim *s, const uint8_t *id)
{
    const neph_ledger_key *key = neph_ledger_key_by_id(&s->truth, id);
    if (key)
        return key->version;
    const neph_roster *roster = s->truth.roster;
    return roster && neph_id_equal(roster->version->key_ids[0], id) ? roster->version : NULL;
}

const neph_scalar *sim_share(const sim *s, uint32_t node, const uint8_t *id)
{
    const neph_version *version = sim_newest(s, id);
    const sim_holding *holding = version ? sim_holding_of(s, node, version->hash) : NULL;
    const size_t index = holding ? sim_index_in(version, id) : 0;
    return holding && holding->held[index] ? &holding->shares[index] : NULL;
}

bool sim_holds_below(const sim *s, uint32_t node, const uint8_t *key, const neph_version *version)
{
    EACH_HOLDING (holding, &s->views[node]) {
        const size_t index = sim_index_in(holding->of->version, key);
        if (index != NEPH_NOT_LISTED && holding->held[index] &&
            (!version || neph_version_compare(holding->of->version, version) < 0))
            return true;
    }
    return false;
}

bool sim_holds_other(const sim *s, uint32_t node, const uint8_t *key, const neph_version *version)
{
    EACH_HOLDING (holding, &s->views[node]) {
        const size_t index = sim_index_in(holding->of->version, key);
        if (index != NEPH_NOT_LISTED && holding->held[index] &&
            !neph_id_equal(holding->of->hash, version->hash))
            return true;
    }
    return false;
}

bool sim_is_certified_on(const sim *s, sim_nodes nodes, const uint8_t *key)
{
    for (uint32_t node = 1; node <= SIM_MAX_NODE; node++)
        EACH_HOLDING (holding, &s->views[node])
            if ((nodes & SIM_NODE(node)) && holding->certified &&
                sim_index_in(holding->of->version, key) != NEPH_NOT_LISTED)
                return true;
    return false;
}

/* Whether this disk has what allows, and demands, that a share be erased. */
static bool is_superseded_on(const sim_view *view, const neph_version *version, size_t index)
{
    EACH_HOLDING (other, view)
        if (other->certified && neph_version_compare(other->of->version, version) > 0 &&
            sim_index_in(other->of->version, version->key_ids[index]) != NEPH_NOT_LISTED)
            return true;
    return sim_lists(&view->destroyed, version->key_ids[index]);
}

static void check_is_held(sim *s, const uint8_t *id)
{
    const neph_version *version = sim_newest(s, id);
    const char *key = neph_version_is_of_cluster_key(version) ? "the cluster key" : "a key";
    const sim_version *known = neph_table_find(&s->versions, version->hash);
    uint32_t honest = 0;
    for (size_t i = 0; i < version->header.participants_count; i++) {
        const uint32_t node = version->header.participants[i];
        if (sim_share(s, node, id))
            honest += !(s->liars & SIM_NODE(node));
        else if (!known || !(known->lost_by & SIM_NODE(node)))
            sim_fail(s, "node %u lacks its share of %s's newest certified version", node, key);
    }
    if (honest <= version->document->body.threshold)
        sim_fail(s, "only %u honest nodes hold %s's newest certified version", honest, key);
}

static void check_keys_are_held(sim *s)
{
    if (s->truth.roster)
        check_is_held(s, s->truth.roster->version->key_ids[0]);
    neph_cursor at = {0};
    for (const neph_ledger_key *key; (key = neph_table_next(&s->truth.keys, &at));)
        if (!sim_is_destroyed(s, key->id))
            check_is_held(s, key->id);
}

/* A key's id is the hash of its public key, so a changed public key is a key from nowhere. */
static sim_version *know(sim *s, const neph_wire_commit_certificate_t *certificate)
{
    sim_version *known = neph_table_find(&s->versions, certificate->hash);
    if (known)
        return known;
    if (neph_table_find(&s->forged, certificate->hash))
        sim_fail(s, "a node took a forged certificate");
    known = sim_allocate(sizeof *known);
    MUST(neph_version_make(&known->version, &s->truth.chain, certificate));
    const neph_version *version = known->version;
    if (!neph_id_equal(version->hash, certificate->hash) || version->header.count > SIM_MAX_KEYS)
        sim_fail(s, "a stored version is not what it says");
    const bool moves_keys = version->header.kind == NEPH_WIRE_RUN_REFRESH ||
                            version->header.kind == NEPH_WIRE_RUN_REDISTRIBUTE;
    for (size_t i = 0; moves_keys && i < version->header.count; i++)
        if (!neph_ledger_key_by_id(&s->truth, version->key_ids[i]))
            sim_fail(s, "a run changed a public key");
    neph_id_copy(known->hash, version->hash);
    MUST(neph_table_insert(&s->versions, known));
    sim_note_link_keys(s, version, false);
    return known;
}

/* Returns whether it is new. */
static bool learn_roster(sim *s, neph_span encoded)
{
    neph_wire_commit_certificate_t certificate;
    MUST(neph_wire_decode(NEPH_WIRE(commit_certificate, &certificate), encoded));
    sim_version *known = know(s, &certificate);
    if (known->is_roster)
        return false;
    neph_roster *roster;
    neph_result result = neph_roster_read(&roster, &s->truth.chain, encoded);
    neph_roster_free(roster);
    if (result == NEPH_OK)
        result = neph_ledger_restore_roster(&s->truth, encoded, NULL);
    if (result != NEPH_OK && result != NEPH_ERR_SUPERSEDED)
        sim_fail(s, "a node took a bad roster: %s", neph_result_text(result));
    known->is_roster = true;
    known->certified_ms = s->w->now_ms;
    s->totals.rotations += certificate.header.kind == NEPH_WIRE_RUN_ROTATE;
    sim_note_link_keys(s, known->version, true);
    return true;
}

void sim_learn_roster(sim *s, neph_span encoded)
{
    if (learn_roster(s, encoded))
        check_keys_are_held(s);
}

static void learn(sim *s, const neph_wire_commit_certificate_t *certificate)
{
    const neph_version *added;
    if (certificate->roster.size > 0)
        learn_roster(s, certificate->roster);
    const neph_result result = neph_ledger_add_version(&s->truth, certificate, &added);
    if (result != NEPH_OK && result != NEPH_ERR_SUPERSEDED)
        sim_fail(s, "a node took a bad certificate: %s", neph_result_text(result));
    s->totals.versions += added != NULL;
}

void sim_learn_certificate(sim *s, const neph_wire_commit_certificate_t *certificate)
{
    const uint64_t before = s->totals.versions;
    if (neph_table_find(&s->forged, certificate->hash))
        sim_fail(s, "a node took a forged certificate");
    if (certificate->link_keys.size == 0)
        learn(s, certificate);
    if (s->totals.versions != before)
        check_keys_are_held(s);
}

static void check_shares(sim *s, uint32_t node, const sim_holding *holding)
{
    const neph_version *version = holding->of->version;
    const neph_feldman shape = {version->curve, version->document->body.threshold, 1, false};
    const sim_holding *before = sim_holding_of(s, node, version->hash);
    for (size_t i = 0; i < version->header.count; i++) {
        const bool checked =
            before && before->held[i] && neph_scalar_equal(&before->shares[i], &holding->shares[i]);
        if (holding->held[i] && !checked &&
            neph_feldman_check(&shape, neph_version_leaf(version, i).commitments, node,
                               &holding->shares[i]) != NEPH_OK)
            sim_fail(s, "node %u stored a share that misses its commitments", node);
    }
}

static void read_version(sim *s, uint32_t node, sim_view *view, neph_span bytes)
{
    neph_wire_stored_version_t row;
    MUST(neph_wire_decode(NEPH_WIRE(stored_version, &row), bytes));
    sim_holding holding = {.of = know(s, &row.certificate),
                           .certified = row.certificate.signatures.size > 0};
    NEPH_SCOPED_BUFFER(roster);
    if (holding.certified && row.certificate.link_keys.size == 0) {
        learn(s, &row.certificate);
    } else if (holding.certified && !holding.of->is_roster) {
        MUST(neph_wire_encode(&roster, NEPH_WIRE(commit_certificate, &row.certificate)));
        learn_roster(s, neph_buffer_span(&roster));
    }
    MUST(neph_scalars_read(holding.of->version->curve, holding.shares, row.held.size, row.shares));
    /* What counts is whether the bytes are there, not what the row says of them. */
    for (size_t i = 0; i < row.held.size; i++)
        holding.held[i] = !neph_scalar_is_zero(&holding.shares[i]);
    check_shares(s, node, &holding);
    sim_note_durable(s, node, holding.of->version->hash);
    attacker_note_holding(s, node, &holding);
    MUST(neph_buffer_append(&view->holdings, NEPH_SPAN(&holding, sizeof holding)));
}

static void read_record(sim *s, const world_process *process, sim_view *view, neph_span bytes)
{
    neph_wire_signed_t envelope;
    neph_wire_record_t body;
    MUST(neph_wire_decode(NEPH_WIRE(signed, &envelope), bytes));
    MUST(neph_wire_decode(NEPH_WIRE(record, &body), envelope.body));
    /* What only a copy has stored may never reach the cluster. */
    if (body.kind == NEPH_WIRE_RECORD_RETIRED && !process->original)
        s->retired |= SIM_NODE(body.node);
    if (body.state >= NEPH_WIRE_KEY_STATE_REVOKED)
        MUST(neph_buffer_append(&view->revoked, NEPH_SPAN_OF(body.key)));
    if (body.state == NEPH_WIRE_KEY_STATE_DESTROYED)
        MUST(neph_buffer_append(&view->destroyed, NEPH_SPAN_OF(body.key)));
}

/* node/core/store.proto describes the rows. */
static sim_view read_disk(sim *s, const world_process *process)
{
    const world_disk *disk = &process->disk;
    const uint32_t node = process->node;
    sim_view view = {0};
    for (size_t i = 0; i < disk->count; i++) {
        const char *name = disk->rows[i].name;
        const neph_span plain = world_row_plain(&disk->rows[i]);
        const neph_span bytes = NEPH_SPAN(plain.data + 1, plain.size - 1);
        if (strstr(name, "version/") == name)
            read_version(s, node, &view, bytes);
        else if (strstr(name, "record/") == name)
            read_record(s, process, &view, bytes);
    }
    return view;
}

static void free_view(sim_view *view)
{
    neph_buffer_free(&view->holdings);
    neph_buffer_free(&view->revoked);
    neph_buffer_free(&view->destroyed);
}

static bool still_holds(const sim_view *view, const sim_holding *holding, size_t index)
{
    const sim_holding *now = find_holding(view, holding->of->hash);
    return now && now->held[index];
}

static void check_erase_rule(sim *s, uint32_t node, const sim_view *before, const sim_view *after)
{
    EACH_HOLDING (holding, before)
        for (size_t i = 0; i < holding->of->version->header.count; i++)
            if (holding->held[i] && !still_holds(after, holding, i) &&
                !is_superseded_on(after, holding->of->version, i))
                sim_fail(s, "node %u erased a share without a higher certificate", node);
    EACH_HOLDING (holding, after)
        for (size_t i = 0; i < holding->of->version->header.count; i++)
            if (holding->held[i] && is_superseded_on(after, holding->of->version, i))
                sim_fail(s, "node %u stored a higher certificate and kept a lower share", node);
}

/* Nothing that it lost can matter any more, and it knows of every revocation. */
static bool has_caught_up(const sim *s, uint32_t node)
{
    if (s->exiles & SIM_NODE(node))
        return false;
    for (size_t i = 0; i < s->key_count; i++)
        if (s->keys[i].ended && !sim_lists(&s->views[node].revoked, s->keys[i].id))
            return false;
    neph_cursor at = {0};
    for (const sim_version *known; (known = neph_table_next(&s->versions, &at));)
        for (size_t i = 0; (known->lost_by & SIM_NODE(node)) && i < known->version->header.count;
             i++) {
            const uint8_t *key = known->version->key_ids[i];
            const neph_version *newest = sim_newest(s, key);
            if (newest && neph_id_equal(newest->hash, known->hash) && sim_share(s, node, key))
                continue;
            if (!newest ||
                (!sim_is_destroyed(s, key) && neph_version_compare(newest, known->version) <= 0))
                return false;
        }
    return true;
}

void sim_disk_written(sim *s, uint32_t node)
{
    sim_view view = read_disk(s, s->w->nodes[node]);
    check_erase_rule(s, node, &s->views[node], &view);
    free_view(&s->views[node]);
    s->views[node] = view;
    sim_link_keys_written(s, node, false);
    check_keys_are_held(s);
    if ((s->amnesiacs & SIM_NODE(node)) && has_caught_up(s, node)) {
        sim_tell(s, "node-%u has caught up", node);
        s->amnesiacs &= ~SIM_NODE(node);
    }
}

void sim_disk_replaced(sim *s, uint32_t node)
{
    sim_view view = read_disk(s, s->w->nodes[node]);
    EACH_HOLDING (holding, &s->views[node])
        for (size_t i = 0; i < holding->of->version->header.count; i++)
            if (holding->held[i] && !still_holds(&view, holding, i))
                holding->of->lost_by |= SIM_NODE(node);
    free_view(&s->views[node]);
    s->views[node] = view;
    s->amnesiacs |= SIM_NODE(node);
    sim_link_keys_written(s, node, true);
    check_keys_are_held(s);
}

/* What a copy prepares in the node's name, the node itself lacks. */
void sim_copy_written(sim *s, const world_process *copy)
{
    sim_view view = read_disk(s, copy);
    EACH_HOLDING (holding, &view)
        holding->of->lost_by |= SIM_NODE(copy->node);
    free_view(&view);
}

static void free_version(void *item)
{
    neph_version_free(((sim_version *)item)->version);
    free(item);
}

void sim_disks_free(sim *s)
{
    for (size_t i = 0; i < NEPH_COUNT(s->views); i++)
        free_view(&s->views[i]);
    neph_table_free(&s->versions, free_version);
}
