/* Waiting for work that the nodes do by themselves, such as refreshing keys or moving them. */
#ifndef NEPH_ADMIN_AWAIT_H
#define NEPH_ADMIN_AWAIT_H

#include "admin/session.h"

typedef struct neph_work {
    const char *what;  /* "keys to move" */
    uint64_t stall_ms; /* how long it may go without progress */
    const void *context;
    size_t (*left)(const void *context, const neph_wire_report_t *report); /* at one node */
} neph_work;

/* Asks for reports until n - t nodes or more report on the head, and none has anything left. A node
 * that cannot write is not waited for. NEPH_ERR_TIMEOUT, with the nodes' reason, if it stalls; a
 * node's start is no stall. */
NEPH_CHECK neph_result neph_session_await_work(neph_session *session, const neph_work *work,
                                               neph_error *error);

/* The pause between two questions, in a wait that began at the steady time `since_ms`. */
void neph_session_back_off(neph_session *session, uint64_t since_ms);

#endif
