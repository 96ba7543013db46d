/* The administrator as a dealer, in an import or a restore: the only commands that hold secrets of
 * a key. */
#ifndef NEPH_CLI_DEALER_H
#define NEPH_CLI_DEALER_H

#include "cli/access.h"
#include "threshold/scalar.h"

/* No core dump, no debugger and, where the system allows it, no swap. Call it once, before the
 * first secret is read. */
NEPH_CHECK neph_result neph_guard_memory(neph_call *call);

/* Sends each participant one dealing for each of the proposal's dealers, whose secret for a key is
 * constants[dealer * keys + key]. */
NEPH_CHECK neph_result neph_deal_out(const neph_session *session, const neph_attempt *attempt,
                                     const neph_scalar *constants);

#endif
