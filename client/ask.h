/* Puts a question to one combiner after another, until one gives an answer that holds, they refuse
 * for good, or the time-out has passed. */
#ifndef NEPH_CLIENT_ASK_H
#define NEPH_CLIENT_ASK_H

#include "client/line.h"

/* How long too few nodes are put down to a restart, before a call fails for it. */
#define NEPH_RESTART_MS 1000

NEPH_CHECK neph_result neph_client_ask(neph_client *client, neph_question *question,
                                       neph_error *error);

#endif
