/* Waiting for the other nodes of a run: complaints about the silent ones, and the time-out. */
#include "resharing/run/run.h"

#include "resharing/suspects.h"

/* The other nodes that the run is waiting for. */
static neph_node_set awaited_by(const neph_resharing_context *context, const neph_run *run)
{
    const neph_terms *terms = &run->terms;
    const neph_holding *holding = neph_vault_find(context->vault, run->hash);
    neph_node_set awaited = {0};
    if (run->abstains)
        awaited = neph_nodes_difference(&terms->participants, &run->compared);
    else if (run->phase == NEPH_VOTING && holding)
        awaited = neph_nodes_difference(&terms->participants, &holding->voted);
    else if (run->phase == NEPH_PLEDGING)
        awaited = neph_run_unheard(run);
    else if (run->phase == NEPH_DEALING && !neph_terms_dealt_from_outside(terms))
        awaited = neph_nodes_difference(&terms->dealers, &run->dealt);
    neph_nodes_remove(&awaited, neph_own_node(context));
    return awaited;
}

/* The proposer may have left the silent ones in the dark, to have them blamed. */
static void pass_on(const neph_resharing_context *context, neph_run *run,
                    const neph_node_set *silent)
{
    if (!run->proposer || run->proposer == neph_own_node(context) || run->terms.passed_on)
        return;
    for (size_t i = 0; i < silent->count; i++) {
        const uint32_t node = silent->ids[i];
        if (node == run->proposer || neph_nodes_has(&run->told, node) ||
            neph_nodes_has(&run->dealt, node) || neph_nodes_has(&run->exchange.heard, node))
            continue;
        neph_nodes_add(&run->told, node);
        neph_mesh_send_bytes(context->mesh, neph_mesh_node(context->mesh, node),
                             NEPH_WIRE_PASSED_ON, 0, neph_buffer_span(&run->terms.encoded));
    }
}

typedef struct timed_out_run {
    const neph_resharing_context *context;
    const neph_run *run;
} timed_out_run;

static void dispute_found(const void *context, uint32_t accuser, uint32_t accused)
{
    const timed_out_run *it = context;
    neph_run_dispute(it->context, it->run, accuser, accused);
}

/* No decline: the others must see the time-out for themselves, to learn whose it is. A liar may
 * have given its reasons to us alone, so we let others leave out any node on the trail. */
static void time_out(const neph_resharing_context *context, neph_run *run,
                     const neph_node_set *awaited)
{
    const neph_node_set trail = neph_complaints_follow(
        &run->complaints, &run->terms.nodes, dispute_found, &(timed_out_run){context, run});
    for (size_t i = 0; !run->terms.passed_on && i < trail.count; i++)
        neph_excuse(context, trail.ids[i]);
    neph_wire_refusal_t why = {.result = NEPH_ERR_TIMEOUT};
    NEPH_NODES_PUT(why.nodes, awaited);
    neph_run_fail(run, why);
}

void neph_run_watch(const neph_resharing_context *context, neph_run *run)
{
    if (!neph_run_is_live(run))
        return;
    const neph_node_set awaited = awaited_by(context, run);
    for (size_t i = 0; i < awaited.count; i++)
        if (!neph_mesh_node(context->mesh, awaited.ids[i])) {
            /* Or a node could spoil every run by hanging up. */
            if (!neph_conduct_forgives_decline(neph_conduct_of(context->conduct, awaited.ids[i])))
                neph_run_dispute(context, run, neph_own_node(context), awaited.ids[i]);
            neph_run_give_up(run, neph_blame(NEPH_ERR_CLOSED, awaited.ids[i]));
            return;
        }
    if (neph_journal_is_failing(context->journal)) {
        neph_run_give_up(run, neph_blame(NEPH_ERR_STORE, neph_own_node(context)));
    } else if (run->phase == NEPH_VOTING && !run->abstains &&
               !neph_vault_find(context->vault, run->hash)) {
        neph_run_fail(run, neph_blame(NEPH_ERR_VERSION, 0));
    } else if (neph_step_due(context->step, run->complain_ms)) {
        pass_on(context, run, &awaited);
        neph_run_complain(context, run, run->phase, &awaited);
        if (neph_step_due(context->step, run->deadline_ms))
            time_out(context, run, &awaited);
    }
}
