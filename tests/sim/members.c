/* The documents that the administrator signs. */
#include "tests/sim/sim.h"

/* A document with pins carries the highest roster that its author has seen. Only against the
 * attacker must that be recent. */
static void publish(sim *s, const char *what, neph_wire_document_t body)
{
    NEPH_SCOPED_BUFFER(roster);
    NEPH_SCOPED_BUFFER(encoded);
    const neph_ledger *seen = s->attacker ? &s->truth : &s->admin->ledger;
    if (body.pins_count > 0)
        MUST(neph_buffer_append(&roster, neph_buffer_span(&seen->roster->encoded)));
    body.roster = neph_buffer_span(&roster);
    sim_learn_document(s, parties_sign(s->w->parties, &encoded, &body, 1));
    s->totals.documents++;
    sim_tell_outcome(s, what, puppet_publish_document(s->admin, &body));
}

/* Adds and removes nodes, now and then all of them, and picks any t that then fits. */
void sim_change_members(sim *s)
{
    neph_wire_document_t body = parties_next(sim_head(s));
    sim_nodes members = sim_members(sim_head(s));
    const bool all = sim_chance(s, 15);
    const uint64_t removed = all ? body.nodes_count : sim_roll(s, 0, 2);
    for (uint64_t i = 0; i < removed; i++) {
        const uint32_t id = sim_pick_node(s, members);
        members &= ~SIM_NODE(id);
        parties_remove_node(&body, id);
    }
    for (uint64_t added = all ? sim_roll(s, 3, 5) : sim_roll(s, 0, 2);
         added > 0 && s->w->nodes[body.last_node_id + 1]; added--)
        parties_add_node(s->w->parties, &body, body.last_node_id + 1);
    const uint32_t faulty = sim_count(sim_faulty(s)), most = (body.nodes_count - 1U) / 2;
    if (body.nodes_count < 3 || body.nodes_count > 9 || faulty > most)
        return;
    if (body.threshold > most || sim_chance(s, 50))
        body.threshold = (uint32_t)sim_roll(s, faulty > 1 ? faulty : 1, most);

    char text[NEPH_NODES_TEXT];
    neph_node_set listed = {0};
    for (size_t i = 0; i < body.nodes_count; i++) {
        const uint32_t id = body.nodes[i].id;
        neph_nodes_add(&listed, id);
        if (!(s->started & SIM_NODE(id)))
            sim_start_node(s, id);
    }
    sim_tell(s, "t is to be %u, among %s", body.threshold, neph_nodes_text(text, &listed));
    publish(s, "change the members", body);
}

void sim_readmit(sim *s, sim_nodes nodes)
{
    neph_wire_document_t body = parties_next(sim_head(s));
    for (uint32_t id = 1; id <= SIM_MAX_NODE; id++) {
        if (!(nodes & SIM_NODE(id)))
            continue;
        sim_tell(s, "node-%u prints a link key", id);
        world_crash(s->w->nodes[id], WORLD_STOP);
        const neph_identity key = world_print_link_key(s->w->nodes[id]);
        sim_link_keys_written(s, id, false);
        world_start(s->w->nodes[id]);
        parties_pin(&body, id, &key);
        s->totals.readmissions++;
    }
    publish(s, "readmit", body);
}

void sim_readmit_exiles(sim *s)
{
    if (s->exiles & s->started & ~s->retired)
        sim_readmit(s, s->exiles & s->started & ~s->retired);
}

/* A node that needs no readmission must come to no harm by it. */
void sim_readmit_a_node(sim *s)
{
    const sim_nodes nodes = s->started & ~s->retired;
    if (s->exiles & nodes)
        sim_readmit_exiles(s);
    else if (sim_chance(s, 50))
        sim_readmit(s, sim_chance(s, 15) ? sim_members(sim_head(s))
                                         : SIM_NODE(sim_pick_node(s, nodes)));
}

/* The document of the newest roster that these nodes hold. A liar can keep a newer one from them.
 */
static const neph_document *base_of(const sim *s, sim_nodes nodes)
{
    uint64_t newest = 0;
    for (uint32_t id = 1; id <= SIM_MAX_NODE; id++)
        if ((nodes & SIM_NODE(id)) && sim_certified_on_disk(s, id).document > newest)
            newest = sim_certified_on_disk(s, id).document;
    const neph_document *base = s->truth.roster->version->document;
    while (base->index > 0 && base->body.version > newest)
        base = s->truth.chain.documents[base->index - 1];
    return base;
}

bool sim_can_do_without(const sim *s, sim_nodes absent)
{
    for (size_t i = base_of(s, s->started & ~absent)->index; i < s->truth.chain.count; i++) {
        const neph_document *document = s->truth.chain.documents[i];
        const uint32_t left = sim_count(sim_members(document) & ~absent & ~s->dropped);
        if (2 * left <= document->body.nodes_count + document->body.threshold)
            return false;
    }
    return sim_count(sim_members(sim_head(s)) & ~absent) >= neph_document_quorum(sim_head(s));
}

void sim_switch_off(sim *s, uint32_t id)
{
    sim_tell(s, "node-%u is gone for good", id);
    world_crash(s->w->nodes[id], WORLD_POWER_CUT);
    s->started &= ~SIM_NODE(id);
    s->dropped |= SIM_NODE(id);
}

/* A node is switched off for good. If it is a member still, one document removes and drops it. */
void sim_drop_a_node(sim *s)
{
    const sim_nodes removed = s->started & ~s->retired & ~sim_members(sim_head(s));
    const uint32_t id = sim_pick_node(s, removed ? removed : sim_members(sim_head(s)));
    if (sim_count(sim_faulty(s) | SIM_NODE(id)) > sim_threshold(s) ||
        !sim_can_do_without(s, SIM_NODE(id)))
        return;
    neph_wire_document_t body = parties_next(sim_head(s));
    parties_remove_node(&body, id);
    body.dropped[body.dropped_count++] = id;
    sim_switch_off(s, id);
    s->totals.drops++;
    publish(s, "drop it", body);
}
