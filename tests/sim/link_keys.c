/* The link keys on each node's disk, and the rules about them. */
#include "tests/sim/sim.h"

bool sim_holds_link_key(const sim *s, uint32_t node, const neph_identity *key)
{
    SIM_EACH (const neph_link_key, held, &s->keyrings[node].keys)
        if (neph_identity_equal(&held->key, key))
            return true;
    return false;
}

/* A node must hold the latest key that any pin or roster has given it, since any party may come to
 * insist on that. It is excused if its folder was old, if a thief has taken its place, or if it
 * lied about its key. */
static void check_nobody_is_locked_out(sim *s)
{
    for (uint32_t node = 1; node <= SIM_MAX_NODE; node++) {
        const neph_link_key *latest = &s->latest[node];
        if (!(s->started & ~s->exiles & SIM_NODE(node)) || !latest->node ||
            sim_holds_link_key(s, node, &latest->key))
            continue;
        const sim_private_key *key = sim_private_key_of(s, latest->key.signing_key);
        const bool usurped = key && key->drawn_by_copy && (s->stolen & SIM_NODE(node));
        if (!usurped && !(s->liars & SIM_NODE(node)))
            sim_fail(s, "node %u is locked out: it lacks its latest link key", node);
        sim_tell(s, "node-%u has lost its place", node);
        s->exiles |= SIM_NODE(node);
    }
}

static void note_listed(sim *s, const neph_link_key *entry, neph_since by, bool counts)
{
    sim_private_key *key = sim_private_key_of(s, entry->key.signing_key);
    if (key && neph_since_compare(by, key->listed) > 0) {
        key->node = entry->node;
        key->listed = by;
    }
    if (counts && neph_since_compare(entry->since, s->latest[entry->node].since) > 0)
        s->latest[entry->node] = *entry;
}

void sim_note_link_keys(sim *s, const neph_version *version, bool certified)
{
    const neph_span list = neph_buffer_span(&version->link_keys);
    for (size_t i = 0; i < list.size / NEPH_LINK_KEY_SIZE; i++) {
        const neph_link_key entry = neph_link_key_at(list, i);
        note_listed(s, &entry, neph_version_since(version), certified);
    }
    check_nobody_is_locked_out(s);
}

void sim_learn_document(sim *s, neph_span encoded)
{
    const neph_document *added;
    MUST(neph_ledger_add_document(&s->truth, encoded, &added, NULL));
    for (size_t i = 0; added && i < added->body.pins_count; i++) {
        const neph_wire_pin_t *pin = &added->body.pins[i];
        const neph_since since = {added->body.version, 0};
        note_listed(s, &(neph_link_key){pin->node, pin->key, since}, since, true);
        s->exiles &= ~SIM_NODE(pin->node);
    }
    check_nobody_is_locked_out(s);
}

static void free_keyring(sim_keyring *keyring)
{
    neph_buffer_free(&keyring->row);
    neph_buffer_free(&keyring->keys);
}

neph_since sim_certified_on_disk(const sim *s, uint32_t node)
{
    neph_since latest = s->keyrings[node].certified;
    neph_link_key entry;
    SIM_EACH (const sim_holding, holding, &s->views[node].holdings)
        if (holding->certified &&
            neph_link_key_find(&entry, neph_buffer_span(&holding->of->version->link_keys), node) &&
            neph_since_compare(entry.since, latest) > 0)
            latest = entry.since;
    return latest;
}

static void check_erased_rightly(sim *s, uint32_t node, const sim_keyring *before)
{
    SIM_EACH (const neph_link_key, key, &before->keys)
        if (!sim_holds_link_key(s, node, &key->key) &&
            neph_since_compare(key->since, s->keyrings[node].certified) >= 0)
            sim_fail(s, "node %u erased a link key without a roster that replaces it", node);
}

static void check_none_is_kept(sim *s, uint32_t node)
{
    const neph_since certified = sim_certified_on_disk(s, node);
    SIM_EACH (const neph_link_key, key, &s->keyrings[node].keys)
        if (key->since.document > 0 && neph_since_compare(key->since, certified) < 0)
            sim_fail(s, "node %u stored a roster and kept a link key that it replaces", node);
}

static void read_row(sim *s, uint32_t node, neph_span row, bool replaced)
{
    NEPH_CLEANUP(free_keyring) sim_keyring before = s->keyrings[node];
    NEPH_CLEANUP(neph_keyring_free) neph_keyring read;
    world_read_keyring(&read, &s->w->nodes[node]->disk);
    sim_keyring *now = &s->keyrings[node];
    *now = (sim_keyring){.certified = read.certified.since};
    MUST(neph_buffer_append(&now->row, row));
    for (const neph_private_link_key *key = read.keys; key; key = key->next) {
        const neph_link_key public = {node, *neph_self_identity(key->self), key->since};
        MUST(neph_buffer_append(&now->keys, NEPH_SPAN(&public, sizeof public)));
    }
    if (neph_keyring_roster(&read).size > 0)
        sim_learn_roster(s, neph_keyring_roster(&read));
    if (!replaced)
        check_erased_rightly(s, node, &before);
}

void sim_link_keys_written(sim *s, uint32_t node, bool replaced)
{
    const world_row *row = world_disk_find(&s->w->nodes[node]->disk, NEPH_LINK_KEYS_ROW);
    if (!row)
        sim_fail(s, "node %u deleted its link keys", node);
    if (!neph_span_equal_var(neph_buffer_span(&row->data),
                             neph_buffer_span(&s->keyrings[node].row)))
        read_row(s, node, neph_buffer_span(&row->data), replaced);
    check_none_is_kept(s, node);
    check_nobody_is_locked_out(s);
}

void sim_link_keys_free(sim *s)
{
    for (size_t i = 0; i < NEPH_COUNT(s->keyrings); i++)
        free_keyring(&s->keyrings[i]);
}
