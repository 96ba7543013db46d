/* Runs a state machine in a process: its clock, its links, its writes, its log and its end.
 *
 * Each turn of the loop gathers every event that has arrived into one step, so the busier a daemon
 * is, the more it does for each system call. */
#ifndef NEPH_SERVICE_HOST_H
#define NEPH_SERVICE_HOST_H

#include "protocol/machine.h"

typedef struct neph_storage {
    void *context;

    /* Appends the next few rows as NEPH_EVENT_STORED, and none after the last. May be NULL. */
    neph_result (*read)(void *context, neph_buffer *events, neph_error *error);

    /* Carries out a batch of PUTs and DELETEs. It runs on another thread, one call at a time. */
    neph_result (*write)(void *context, neph_span batch, neph_error *error);
} neph_storage;

typedef struct neph_host neph_host;

/* Borrows the machine and the storage, and gives the one the other's rows. The caller closes the
 * host after a failure too. */
NEPH_CHECK neph_result neph_host_open(neph_host **host, const neph_machine *machine,
                                      const neph_storage *storage, neph_error *error);

/* Listens, and starts the machine. */
NEPH_CHECK neph_result neph_host_start(neph_host *host, const char *address, neph_error *error);

/* Returns after SIGTERM or SIGINT, once the last write is made, or when the machine fails. */
NEPH_CHECK neph_result neph_host_run(neph_host *host, neph_error *error);

/* Takes a pointer to NULL. */
void neph_host_close(neph_host **host);

#endif
