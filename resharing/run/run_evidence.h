/* Finding out who has cheated in a run. Only run.c uses this. */
#ifndef NEPH_RESHARING_RUN_RUN_EVIDENCE_H
#define NEPH_RESHARING_RUN_RUN_EVIDENCE_H

#include "resharing/run/run.h"

/* Shows the participants a signed dealing that fails its check, and fails the run.
 *
 * Showing the values costs nothing: without its recipient's vote this run is never certified.
 * Whoever is shown them shows them again, lest a liar convince only some. */
NEPH_CHECK neph_result neph_run_accuse(const neph_resharing_context *context, neph_run *run,
                                       const neph_wire_dealing_t *dealing);

/* Checks the dealings one by one, when their sum has failed or may never come. A cheat fails the
 * run. */
NEPH_CHECK neph_result neph_run_find_cheats(const neph_resharing_context *context, neph_run *run);

/* Fails the run if a vote for another run hash shows why the two differ. */
void neph_run_compare_vote(const neph_resharing_context *context, neph_run *run, uint32_t voter,
                           const neph_wire_vote_t *vote);

#endif
