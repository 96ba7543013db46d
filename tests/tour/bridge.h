/* Runs the real client library inside a world. Its sockets become the world's links, its clocks the
 * world's clock, and its waits run the world. It reads no file and opens no real socket.
 *
 * One world at a time, and one thread. The program is linked with the wraps of mk/tour.mk. */
#ifndef NEPH_TESTS_BRIDGE_H
#define NEPH_TESTS_BRIDGE_H

#include "tests/support/world.h"

#define BRIDGE_TIMEOUT_MS 2500

/* Starts in a process's place. Close every client before the world goes. */
void bridge_start(world_process *process);

/* The path that neph_client_open takes for client 0. Any other gives administrator 0. */
#define BRIDGE_CLIENT "client"

/* Whether the client library is running, as opposed to the world in one of its waits. */
bool bridge_is_inside(void);

/* For a caller that works on the world between two calls of the library. */
void bridge_step_out(bool outside);

#endif
