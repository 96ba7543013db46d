/* A node's part in a backup: the one way in which shares leave it other than to another node. */
#ifndef NEPH_NODE_CORE_EXPORT_H
#define NEPH_NODE_CORE_EXPORT_H

#include "node/core/core.h"

/* The route of ASK_EXPORT. */
NEPH_CHECK neph_result neph_answer_export(void *owner, neph_peer *peer, const neph_frame *frame);

#endif
