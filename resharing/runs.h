/* The runs in progress: how they begin and end, and which frame goes to which. run.h has what
 * happens in between. */
#ifndef NEPH_RESHARING_RUNS_H
#define NEPH_RESHARING_RUNS_H

#include "resharing/inbox.h"
#include "resharing/run/run.h"

/* Hears how runs fare. */
typedef struct neph_runs_observer {
    void *context;
    /* `failure` is NULL unless the run failed for a reason that an operator should see. */
    void (*ended)(void *context, const neph_run *run, bool certified, const neph_error *failure);
    void (*declined)(void *context, const neph_run *run, uint32_t node,
                     const neph_wire_decline_t *decline);
} neph_runs_observer;

/* Set the first two, and leave the rest zero. */
typedef struct neph_runs {
    const neph_resharing_context *context;
    neph_runs_observer observer;

    uint64_t rotate_after_ms; /* until then, no rotation may spoil a run on users' keys */

    neph_run *first;
    uint64_t resharing_ms; /* that certified runs of nodes took here, from proposal to commit */

    /* Private. */
    neph_inbox inbox;
    uint64_t prepare_after_ms;
} neph_runs;

/* A PROPOSAL or PASSED_ON from a peer, and a proposal of our own. */
NEPH_CHECK neph_result neph_runs_join(neph_runs *runs, neph_peer *peer, const neph_frame *frame);
NEPH_CHECK neph_result neph_runs_propose(neph_runs *runs, const neph_wire_proposal_t *proposal);

/* PLEDGE, NEXT_KEY, DEALING, VOTE, DECLINE, RUN_COMPLAINT or ACCUSATION. */
NEPH_CHECK neph_result neph_runs_receive(neph_runs *runs, neph_peer *peer, const neph_frame *frame);

/* Once in each step. `prepare_after_ms` is neph_run_advance's. */
void neph_runs_tick(neph_runs *runs, uint64_t prepare_after_ms);

void neph_runs_certified(neph_runs *runs, const neph_version *version);
void neph_runs_free(neph_runs *runs);

#endif
