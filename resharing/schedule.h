/* When to propose a run, and with whom. There is no leader: every member works out what is due, and
 * they take turns, in an order that changes with each commit. If the first is down or says
 * nothing, the next goes a moment later. Two proposals that cross are harmless. */
#ifndef NEPH_RESHARING_SCHEDULE_H
#define NEPH_RESHARING_SCHEDULE_H

#include "resharing/run.h"

/* The number of uses of a share at which its key is due; zero for none. */
uint64_t neph_schedule_trigger(const neph_wire_schedule_t *schedule);

void neph_schedule_tick(neph_resharing *resharing);

/* Has the schedule looked at again in a moment. */
void neph_schedule_wake(neph_resharing *resharing);

/* RESHARE. */
NEPH_CHECK neph_result neph_schedule_order(neph_resharing *resharing, neph_peer *peer,
                                           const neph_frame *frame);

/* What it learns from. */
void neph_schedule_committed(neph_resharing *resharing, const neph_version *version, bool repaired);
void neph_schedule_run_ended(neph_resharing *resharing, const neph_run *run, bool certified);
void neph_schedule_declined(neph_resharing *resharing, const neph_run *run, uint32_t node,
                            const neph_wire_decline_t *decline);
void neph_schedule_peer_joined(neph_resharing *resharing, uint32_t node);

void neph_schedule_report(const neph_resharing *resharing, neph_wire_report_t *report);

#endif
