/* Repair: the rules about its frames, the lies that can be told in it, and what the attacker can
 * work out from its pieces and sums. */
#include <stdlib.h>
#include <string.h>

#include "resharing/repair/request.h"
#include "tests/sim/attacker.h"
#include "tests/support/repair_lies.h"

/* t + 1, where a change of members leads to at most nine. */
#define MAX_HELPERS 5

/* What one helper sent to another. To itself, it is the sums that it sent to the target. */
typedef struct sent {
    uint32_t times;
    neph_scalar values[SIM_MAX_KEYS];
} sent;

typedef struct sim_repair {
    uint8_t id[NEPH_HASH_SIZE];
    uint32_t target;
    neph_node_set helpers;
    sim_nodes asked;
    const neph_curve *curve;
    size_t keys;
    struct {
        const neph_version *version;
        size_t index;
    } bases[SIM_MAX_KEYS];
    sent sent[MAX_HELPERS][MAX_HELPERS];
} sim_repair;

/* No honest helper takes a request that this does not keep. */
void sim_repairs_note_delivered(sim *s, const world_frame *frame)
{
    neph_wire_ask_repair_t ask;
    const neph_span body = neph_buffer_span(&frame->body);
    if (frame->type != NEPH_WIRE_ASK_REPAIR ||
        neph_wire_decode(NEPH_WIRE(ask_repair, &ask), body) != NEPH_OK)
        return;
    sim_repair repair = {.target = frame->from->node,
                         .helpers = NEPH_NODES_OF(ask.helpers),
                         .asked = SIM_NODE(frame->to->node),
                         .keys = ask.bases.size / NEPH_BASE_SIZE};
    MUST(neph_repair_id(repair.id, &s->truth.chain, repair.target, body));
    sim_repair *earlier = neph_table_find(&s->repairs, repair.id);
    if (earlier) {
        s->asked_twice[repair.target] |= earlier->asked & repair.asked;
        earlier->asked |= repair.asked;
    }
    if (earlier || repair.keys > SIM_MAX_KEYS || repair.helpers.count > MAX_HELPERS)
        return;
    for (size_t i = 0; i < repair.keys; i++) {
        const uint8_t *base = neph_span_item(ask.bases, i, NEPH_BASE_SIZE).data;
        const sim_version *known = neph_table_find(&s->versions, base + NEPH_HASH_SIZE);
        if (!known)
            return;
        repair.curve = known->version->curve;
        repair.bases[i].version = known->version;
        repair.bases[i].index = sim_index_in(known->version, base);
    }
    sim_repair *kept = sim_allocate(sizeof *kept);
    *kept = repair;
    MUST(neph_table_insert(&s->repairs, kept));
}

/* The repair that a REPAIR_PIECES or a REPAIR_SUMS is about, and its values. */
static sim_repair *repair_of(const sim *s, const world_frame *frame, neph_span *values)
{
    if (frame->type == NEPH_WIRE_REPAIR_PIECES) {
        SIM_DECODE(repair_pieces, frame);
        *values = repair_pieces.values;
        return neph_table_find(&s->repairs, repair_pieces.repair);
    }
    SIM_DECODE(repair_sums, frame);
    *values = repair_sums.values;
    return neph_table_find(&s->repairs, repair_sums.repair);
}

/* The rules */

static void check_values(sim *s, const world_frame *frame)
{
    const uint32_t node = frame->from->node;
    const bool is_sum = frame->type == NEPH_WIRE_REPAIR_SUMS;
    neph_span values;
    sim_repair *repair = repair_of(s, frame, &values);
    if (!repair)
        sim_fail(s, "node %u helped with a repair that nobody asked for", node);
    const size_t from = neph_nodes_position(&repair->helpers, node);
    const size_t to = is_sum ? from : neph_nodes_position(&repair->helpers, frame->to->node);
    if (from == NEPH_NOT_LISTED || to == NEPH_NOT_LISTED ||
        is_sum != (frame->to->node == repair->target))
        sim_fail(s, "node %u sent a repair's values to the wrong node", node);
    for (size_t i = 0; is_sum && i < repair->helpers.count; i++)
        if (i != from && repair->sent[i][from].times <= repair->sent[from][from].times &&
            !((s->liars | s->ever_stolen) & SIM_NODE(repair->helpers.ids[i])))
            sim_fail(s, "node %u sent sums without a piece from every helper", node);
    sim_check_unique(s, "one value of a repair sent twice", node, values);
    repair->sent[from][to].times++;
    MUST(neph_scalars_read(repair->curve, repair->sent[from][to].values, repair->keys, values));
}

/* The frame may have waited for its link's renewal, while a newer version took the shares away. */
static void check_holds(sim *s, const world_frame *frame)
{
    const uint32_t node = frame->from->node;
    SIM_DECODE(hashes, frame);
    for (size_t at = 0; !frame->from->original && at < hashes.hashes.size; at += NEPH_HASH_SIZE) {
        const neph_version *version = neph_table_find(&s->truth.versions, hashes.hashes.data + at);
        for (size_t i = 0; version && i < version->header.count; i++) {
            const uint8_t *key = version->key_ids[i];
            if (sim_newest(s, key) == version && !sim_is_destroyed(s, key) &&
                !sim_share(s, node, key))
                sim_fail(s, "node %u said that it holds a share which is not on its disk", node);
        }
    }
}

void sim_repairs_check_sent(sim *s, const world_frame *frame)
{
    if (frame->type == NEPH_WIRE_REPAIR_PIECES || frame->type == NEPH_WIRE_REPAIR_SUMS)
        check_values(s, frame);
    else if (frame->type == NEPH_WIRE_HOLDS)
        check_holds(s, frame);
}

/* A helper that is asked again splits its term again, and pieces of two splits do not add up to it.
 * Only a liar repeats a request, and it does so behind the back of its own core. */
bool sim_repairs_excuse(const sim *s, uint32_t target, uint32_t helper, const char *charge)
{
    static const char in_repair[] = " cheated: it gave wrong values in the repair";
    return (s->liars & SIM_NODE(target)) && (s->asked_twice[target] & SIM_NODE(helper)) &&
           strncmp(charge, in_repair, strlen(in_repair)) == 0;
}

/* Lies */

/* A liar sends some helpers another node's request as its own, in the hope of sums that mix the
 * pieces for two targets. */
static void pose_as_the_target(sim *s, const world_frame *frame)
{
    const uint32_t liar = sim_pick_node(s, s->liars & ~SIM_NODE(frame->from->node));
    if (!liar ||
        !world_inject(s->w->nodes[liar], frame->to, frame->type, 0, neph_buffer_span(&frame->body)))
        return;
    sim_tell(s, "lie: false target of a repair, node-%u to %s", liar, frame->to->name);
    s->totals.lies++;
}

bool sim_repairs_lie(sim *s, world_frame *frame)
{
    static const char *const names[] = {"silence", "wrong value", "value that blames another",
                                        "wrong signature or false blame"};
    if (frame->type == NEPH_WIRE_ASK_REPAIR && sim_chance(s, 20))
        pose_as_the_target(s, frame);
    const bool is_sum = frame->type == NEPH_WIRE_REPAIR_SUMS;
    if ((!is_sum && frame->type != NEPH_WIRE_REPAIR_PIECES) || !sim_plot_strikes(s, frame) ||
        sim_chance(s, 20))
        return false;
    neph_span values;
    const sim_repair *repair = repair_of(s, frame, &values);
    const size_t how = sim_roll(s, 0, NEPH_COUNT(names) - 1);
    const size_t other = sim_roll(s, 0, repair->helpers.count - 1);
    sim_tell(s, "lie: %s in a repair, type %u, %s to %s", names[how], frame->type,
             frame->from->name, frame->to->name);
    s->totals.lies++;
    if (how == 0)
        frame->dropped = true;
    else if (!is_sum)
        repair_falsify_piece(frame, repair->curve, how != 3);
    else if (how == 3)
        repair_blame_falsely(frame, repair->helpers.ids[other]);
    else
        repair_falsify_sum(frame, repair->curve, how == 1 ? NEPH_NOT_LISTED : other);
    return true;
}

/* The attacker */

void attacker_ask_for_repair(sim *s, puppet *impostor)
{
    const neph_version *version = sim_newest(s, s->keys[0].id);
    uint8_t bases[NEPH_BASE_SIZE];
    neph_id_copy(bases, s->keys[0].id);
    neph_id_copy(bases + NEPH_HASH_SIZE, version->hash);
    neph_node_set helpers = NEPH_NODES_OF(version->header.participants);
    neph_nodes_remove(&helpers, impostor->process->node);
    helpers.count = version->document->body.threshold + 1;
    neph_wire_ask_repair_t ask = {.bases = NEPH_SPAN_OF(bases)};
    NEPH_NODES_PUT(ask.helpers, &helpers);
    neph_id_copy(ask.roster, s->truth.roster->version->hash);
    seeded_fill(&s->dice, ask.nonce, sizeof ask.nonce);
    for (size_t i = 0; i < helpers.count; i++)
        puppet_send(impostor, s->w->nodes[helpers.ids[i]], NEPH_WIRE_ASK_REPAIR, 0,
                    NEPH_WIRE(ask_repair, &ask));
}

/* The values of a request that was replayed belong to several repairs, and are passed over. */
static bool knows(const sim *s, const sim_repair *repair, size_t from, size_t to, size_t key)
{
    const sent *it = &repair->sent[from][to];
    return it->times == 1 && loot_has_scalar(s, repair->curve, &it->values[key]);
}

/* A helper's sum is its term, less the pieces that it gave, plus those that it got. So with all
 * those pieces, its sum and its share give each other. The sums add up to the target's share. */
static bool deduce(sim *s, const sim_repair *repair, size_t key)
{
    const neph_version *version = repair->bases[key].version;
    const size_t index = repair->bases[key].index, count = repair->helpers.count;
    bool has_pieces[MAX_HELPERS], has_sum[MAX_HELPERS], added = false;
    size_t sums = 0;
    for (size_t m = 0; m < count; m++) {
        has_pieces[m] = true;
        for (size_t i = 0; i < count; i++)
            has_pieces[m] &= i == m || (knows(s, repair, i, m, key) && knows(s, repair, m, i, key));
        has_sum[m] = knows(s, repair, m, m, key) ||
                     (has_pieces[m] && loot_has_share(s, version, index, repair->helpers.ids[m]));
        sums += has_sum[m];
    }
    if (sums == count)
        added |= loot_learn_share(s, version, index, repair->target);
    const bool has_all_sums = sums + loot_has_share(s, version, index, repair->target) >= count;
    for (size_t m = 0; m < count; m++)
        if (has_pieces[m] && (has_sum[m] || has_all_sums))
            added |= loot_learn_share(s, version, index, repair->helpers.ids[m]);
    return added;
}

bool loot_deduce_from_repairs(sim *s)
{
    bool added = false;
    neph_cursor at = {0};
    for (const sim_repair *repair; (repair = neph_table_next(&s->repairs, &at));)
        for (size_t key = 0; repair->helpers.count > 1 && key < repair->keys; key++)
            added |= deduce(s, repair, key);
    return added;
}

void sim_repairs_free(sim *s)
{
    neph_table_free(&s->repairs, free);
}
