/* From a prepared share to its certificate. A vote is a signature on the run hash, and says "my
 * share is on my disk". Votes belong to the prepared version rather than to the run, so they
 * outlive time-outs and restarts. */
#ifndef NEPH_RESHARING_VOTES_H
#define NEPH_RESHARING_VOTES_H

#include "resharing/run.h"

/* `run` is NULL if there is none of that id. */
NEPH_CHECK neph_result neph_votes_receive(neph_resharing *resharing, neph_run *run, uint32_t sender,
                                          neph_span body);

/* Counts those that came before the run was prepared here. */
void neph_votes_take_early(neph_resharing *resharing, neph_run *run);

/* Votes for what has become durable, and commits what has every vote. */
void neph_votes_tick(neph_resharing *resharing);

/* Repeats our votes to a node that has just connected. */
void neph_votes_resend(neph_resharing *resharing, neph_peer *peer);

#endif
