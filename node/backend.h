/* Where a node's core runs, and so what seals its secrets. */
#ifndef NEPH_NODE_BACKEND_H
#define NEPH_NODE_BACKEND_H

#include "node/memory.h"
#include "service/daemon.h"

typedef struct neph_backend neph_backend;

typedef struct neph_node_config {
    neph_daemon_config daemon;
    const neph_backend *backend;
    neph_path state, seal_key;
    neph_path audit;      /* empty for no trail */
    uint64_t audit_limit; /* in bytes */
    neph_path enclave;    /* empty for the one that came with the program */
} neph_node_config;

/* A process opens one backend once. Its other calls are those of node/core/node.h. */
struct neph_backend {
    const char *name;

    /* With `fresh` nothing has been sealed yet, so it may make what it seals with. */
    neph_result (*open)(const neph_node_config *config, const neph_memory *memory, bool fresh,
                        neph_error *error);
    neph_result (*make_identity)(neph_buffer *sealed, neph_identity *identity);
    neph_result (*read_identity)(neph_span sealed, neph_identity *identity);
    neph_result (*create)(neph_machine *machine, neph_span sealed_identity, neph_span documents,
                          neph_error *error);

    /* After the machine is freed, and after an `open` that failed. */
    void (*close)(void);

    /* Logs what protects the secrets, and how many keys there is room for. */
    void (*announce)(const neph_memory *memory);

    /* What to do about an identity that does not open. */
    const char *remedy;
};

/* The core in the daemon's own process, sealing under the key in a file. */
extern const neph_backend neph_plain_backend;

/* The core in an enclave. One that this build or this machine lacks fails to open: there is no
 * fallback. */
extern const neph_backend neph_sgx_backend, neph_sgx_sim_backend;

NEPH_CHECK neph_result neph_backend_find(const neph_backend **backend, const char *name,
                                         neph_error *error);

#endif
