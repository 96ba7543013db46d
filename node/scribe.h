/* Takes a node's audit lines to their files, and reads them back for administrators. The disk is
 * touched only on a worker's thread, so no signature waits for it. */
#ifndef NEPH_NODE_SCRIBE_H
#define NEPH_NODE_SCRIBE_H

#include "config/file.h"
#include "service/host.h"

/* Before neph_host_start. It lasts until the host is closed, and then writes what is left. */
NEPH_CHECK neph_result neph_scribe_attach(neph_host *host, const neph_path *folder, uint64_t limit,
                                          neph_error *error);

#endif
