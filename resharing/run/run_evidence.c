#include "resharing/run/run_evidence.h"

#include <string.h>

#include "resharing/suspects.h"

void neph_run_complain(const neph_resharing_context *context, neph_run *run, neph_phase phase,
                       const neph_node_set *nodes)
{
    if (!neph_complaints_note(&run->complaints, &run->terms.nodes, neph_own_node(context), phase,
                              nodes))
        return;
    neph_wire_run_complaint_t complaint = {.phase = phase};
    neph_id_copy(complaint.run, run->terms.id);
    NEPH_NODES_PUT(complaint.nodes, nodes);
    neph_send_to_nodes(context, &run->terms.nodes, NEPH_WIRE_RUN_COMPLAINT,
                       NEPH_WIRE(run_complaint, &complaint));
}

void neph_run_dispute(const neph_resharing_context *context, const neph_run *run, uint32_t accuser,
                      uint32_t accused)
{
    if (!run->proposer)
        neph_excuse(context, accused);
    else if (!run->terms.passed_on)
        neph_raise_dispute(context, accuser, accused);
}

/* Fails the run for a dealer against whom there is evidence. The others are not told to give up:
 * they must first see that evidence, in an accusation or in our vote. Under an outdated roster the
 * signature may be a thief's, and proves nothing. */
static void convict(const neph_resharing_context *context, neph_run *run, uint32_t dealer,
                    bool common, neph_span proof, const char *deed)
{
    if (neph_terms_rest_on(&run->terms, context->ledger))
        neph_convict(context, dealer, common, proof, deed);
    neph_run_complain(context, run, NEPH_STARTING, &(neph_node_set){1, {dealer}});
    neph_run_fail(run, neph_blame(NEPH_ERR_DEALING, dealer));
}

neph_result neph_run_accuse(const neph_resharing_context *context, neph_run *run,
                            const neph_wire_dealing_t *dealing)
{
    NEPH_SCOPED_BUFFER(proof);
    NEPH_TRY(neph_wire_encode(&proof, NEPH_WIRE(dealing, dealing)));
    neph_send_to_nodes(context, &run->terms.participants, NEPH_WIRE_ACCUSATION,
                       NEPH_WIRE(dealing, dealing));
    convict(context, run, dealing->dealer, true, neph_buffer_span(&proof),
            dealing->recipient == neph_own_node(context)
                ? "it signed a dealing that fails its check"
                : "it signed a dealing, for another node, that fails its check");
    return NEPH_OK;
}

/* A dealing that we have kept, as its dealer signed it. It borrows from `values`. */
static neph_result rebuild_dealing(neph_wire_dealing_t *dealing, neph_buffer *values,
                                   const neph_run *run, uint32_t dealer, uint32_t own)
{
    const neph_feldman *shape = &run->terms.shape;
    const size_t position = neph_terms_dealer(&run->terms, dealer);
    const neph_dealing_receipt *receipt = &run->receipts[position];
    NEPH_REQUIRE(neph_buffer_extend(values, shape->keys * shape->curve->scalar_size),
                 NEPH_ERR_MEMORY);
    neph_scalars_write(shape->curve, values->data, neph_run_values_from(run, position),
                       shape->keys);
    *dealing = (neph_wire_dealing_t){.dealer = dealer,
                                     .passed_on = receipt->passed_on,
                                     .recipient = own,
                                     .commitments = neph_buffer_span(&run->commitments[position]),
                                     .values = neph_buffer_span(values)};
    neph_id_copy(dealing->run, run->terms.id);
    memcpy(dealing->signature, receipt->signature, sizeof dealing->signature);
    return NEPH_OK;
}

neph_result neph_run_find_cheats(const neph_resharing_context *context, neph_run *run)
{
    const neph_node_set dealers = run->unchecked;
    run->unchecked.count = 0;
    for (size_t i = 0; i < dealers.count; i++) {
        NEPH_SCOPED_BUFFER(values);
        neph_wire_dealing_t dealing;
        NEPH_TRY(rebuild_dealing(&dealing, &values, run, dealers.ids[i], neph_own_node(context)));
        const neph_result result = neph_dealing_check(
            neph_run_values_from(run, neph_terms_dealer(&run->terms, dealing.dealer)), &run->terms,
            &dealing, NULL);
        NEPH_TRY(result == NEPH_ERR_DEALING ? neph_run_accuse(context, run, &dealing) : result);
    }
    return NEPH_OK;
}

/* The voter was dealt other commitments than we were. An honest dealer does that too if it is given
 * one proposal twice. So it is evidence only if both times the proposer gave it, and the proposer
 * is this node or the dealer itself. */
static void judge_two_dealings(const neph_resharing_context *context, neph_run *run, uint32_t voter,
                               uint32_t dealer, const neph_dealing_receipt both[2])
{
    const uint32_t own = neph_own_node(context);
    neph_link_key signer;
    if (!neph_link_key_find(&signer, neph_buffer_span(&run->terms.signers), dealer) ||
        neph_dealing_receipt_verify(&both[1], &run->terms, dealer, voter, &signer.key) != NEPH_OK)
        return;
    if (dealer != own && !both[0].passed_on && !both[1].passed_on &&
        (run->proposer == own || run->proposer == dealer)) {
        convict(context, run, dealer, run->proposer == dealer, NEPH_SPAN(both, 2 * sizeof *both),
                "it signed two different sets of commitments");
    } else {
        neph_run_dispute(context, run, run->proposer == dealer ? own : run->proposer, dealer);
        neph_run_fail(run, neph_blame(NEPH_ERR_DEALING, dealer));
    }
}

static void compare_dealings(const neph_resharing_context *context, neph_run *run, uint32_t voter,
                             neph_span receipts)
{
    const neph_node_set *dealers = &run->terms.dealers;
    if (neph_terms_dealt_from_outside(&run->terms) ||
        receipts.size != dealers->count * sizeof(neph_dealing_receipt))
        return;
    for (size_t i = 0; i < dealers->count && neph_run_is_live(run); i++) {
        neph_dealing_receipt both[2] = {run->receipts[i]};
        memcpy(&both[1], neph_span_item(receipts, i, sizeof *both).data, sizeof *both);
        if (!neph_id_equal(both[0].commitments, both[1].commitments))
            judge_two_dealings(context, run, voter, dealers->ids[i], both);
    }
}

/* Either a node offered the voter another next key than us, or the voter says so falsely. */
static void compare_next_keys(const neph_resharing_context *context, neph_run *run, uint32_t voter,
                              neph_span link_keys)
{
    const neph_span ours = neph_buffer_span(&run->terms.link_keys);
    if (!neph_terms_rotate(&run->terms) || link_keys.size != ours.size)
        return;
    for (size_t i = 0; i < ours.size / NEPH_LINK_KEY_SIZE && neph_run_is_live(run); i++) {
        const uint32_t node = neph_link_key_at(ours, i).node;
        if (!neph_nodes_has(&run->terms.nodes, node) ||
            neph_span_equal_var(neph_span_item(ours, i, NEPH_LINK_KEY_SIZE),
                                neph_span_item(link_keys, i, NEPH_LINK_KEY_SIZE)))
            continue;
        neph_run_dispute(context, run, node == voter ? neph_own_node(context) : voter, node);
        neph_run_fail(run, neph_blame(NEPH_ERR_LINK_KEY, node));
    }
}

void neph_run_compare_vote(const neph_resharing_context *context, neph_run *run, uint32_t voter,
                           const neph_wire_vote_t *vote)
{
    compare_dealings(context, run, voter, vote->receipts);
    compare_next_keys(context, run, voter, vote->link_keys);
}
