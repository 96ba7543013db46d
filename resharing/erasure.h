/* A refresh period ends only when every holder has said that it erased. Until then the holder owes
 * that word, and each new version inherits the debts of those that it replaces.
 *
 * A removed node settles all its debts at once, by retiring. */
#ifndef NEPH_RESHARING_ERASURE_H
#define NEPH_RESHARING_ERASURE_H

#include "resharing/resharing.h"

void neph_erasure_inherit(neph_resharing *resharing, const neph_version *heir,
                          const neph_version *from);

/* ASK_ERASED or ERASED. */
NEPH_CHECK neph_result neph_erasure_receive(neph_resharing *resharing, neph_peer *peer,
                                            const neph_frame *frame);

void neph_erasure_tick(neph_resharing *resharing);
void neph_erasure_report(const neph_resharing *resharing, neph_wire_report_t *report);

/* A holding's debts, as an array. */
neph_debt *neph_debts(const neph_holding *holding, size_t *count);

#endif
