/* Whether this node will take part in a run. Each function gives the reason when it will not, and
 * adds to `why` what the proposer needs to do better. */
#ifndef NEPH_RESHARING_CONSENT_H
#define NEPH_RESHARING_CONSENT_H

#include "resharing/run.h"

/* On a proposal whose terms have been parsed. It finds their bases. */
NEPH_CHECK neph_result neph_consent(neph_resharing *resharing, neph_run *run,
                                    neph_wire_refusal_t *why);

/* On the version that the run has made: the ledger and the vault may have moved on since. */
NEPH_CHECK neph_result neph_consent_to_prepare(neph_resharing *resharing,
                                               const neph_version *version,
                                               neph_wire_refusal_t *why);

#endif
