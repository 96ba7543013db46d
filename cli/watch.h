/* Waiting for work that the nodes do by themselves. */
#ifndef NEPH_CLI_WATCH_H
#define NEPH_CLI_WATCH_H

#include "cli/access.h"

/* clang-format off */
#define NEPH_WAIT_OPTION \
    {"wait", "DURATION", "give up after this long without progress; 30s, or off not to wait", false}
/* clang-format on */

/* Reads --wait; zero means that the command is not to wait. */
NEPH_CHECK neph_result neph_call_patience(neph_call *call, uint64_t *patience_ms);

/* Leaves `*ms` as it is if the option was not given. */
NEPH_CHECK neph_result neph_call_duration(neph_call *call, const char *name, uint64_t *ms);

typedef struct neph_watch {
    const char *what; /* "keys to move" */
    uint64_t patience_ms;
    const void *context;
    size_t (*left)(const void *context, const neph_wire_report_t *report); /* at one node */
} neph_watch;

/* Shows progress until n - t nodes or more report on the head, and none has anything left. A node
 * that cannot write is not waited for. NEPH_ERR_TIMEOUT, with the nodes' reason, if it stalls. */
NEPH_CHECK neph_result neph_watch_nodes(neph_call *call, neph_session *session,
                                        const neph_watch *watch);

/* Serves the links for a moment, between two looks. */
void neph_watch_pause(neph_session *session, uint64_t since_ms);

#endif
