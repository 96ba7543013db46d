/* Who would take part in a run that this node proposes now. */
#ifndef NEPH_RESHARING_CAST_H
#define NEPH_RESHARING_CAST_H

#include "resharing/resharing.h"

/* Sets the participants: every member that can store a share, less those to be avoided while 2t + 1
 * remain. NEPH_ERR_QUORUM if there are too few. */
NEPH_CHECK neph_result neph_cast_participants(neph_resharing *resharing,
                                              neph_wire_proposal_t *proposal, neph_error *error);

/* Sets the kind and the dealers of a run for this version's keys: a refresh if every participant
 * holds it, else a redistribution. NEPH_ERR_QUORUM if too few holders are up. */
NEPH_CHECK neph_result neph_cast_dealers(neph_resharing *resharing, neph_wire_proposal_t *proposal,
                                         const neph_holding *holding, neph_error *error);

/* Whether all these nodes hold shares of the version, as far as we know. */
bool neph_cast_all_hold(const neph_resharing *resharing, const neph_holding *holding,
                        const uint32_t *nodes, size_t count);

#endif
