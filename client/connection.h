/* One link that a client dials: its socket, the greeting, and the check of who answered.
 *
 * Nothing here waits, except for the look-up of a host name. The owner polls the socket. */
#ifndef NEPH_CLIENT_CONNECTION_H
#define NEPH_CLIENT_CONNECTION_H

#include <poll.h>

#include "protocol/link.h"

typedef enum neph_connection_state {
    NEPH_DOWN = 0,
    NEPH_DIALLING,
    NEPH_UP
} neph_connection_state;

/* All zeros is a connection that is down. */
typedef struct neph_connection {
    neph_connection_state state;
    const char *address;
    neph_result failure; /* what took it down */
    neph_error why;      /* the same in words, without the address */
} neph_connection;

/* Milliseconds of a clock that never goes back, and since 1970. */
uint64_t neph_steady_ms(void);
uint64_t neph_wall_ms(void);

/* The result that a REFUSAL carries, never NEPH_OK; `refusal->text` is never empty. */
NEPH_CHECK neph_result neph_refusal_read(neph_wire_refusal_t *refusal, const neph_frame *frame);

#endif
