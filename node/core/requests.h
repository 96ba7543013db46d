/* Clients' requests, which a combiner brings. The node believes the client's MAC and its own
 * ledger, and nothing that the combiner says. */
#ifndef NEPH_NODE_CORE_REQUESTS_H
#define NEPH_NODE_CORE_REQUESTS_H

#include "node/core/core.h"

/* ASK_PARTIAL: round trip 2. `owner` is the node. */
NEPH_CHECK neph_result neph_requests_sign(void *owner, neph_peer *peer, const neph_frame *frame);

void neph_requests_free(neph_node *node);

#endif
