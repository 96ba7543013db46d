/* A world with keys and real clients in it, and acts that together take every party through every
 * state. The fuzzers, the allocation sweep and the constant-time check each play them in their way.
 */
#ifndef NEPH_TESTS_TOUR_H
#define NEPH_TESTS_TOUR_H

#include "admin/session.h"
#include "tests/tour/bridge.h"

/* The keys that a tour begins with. Client 0 may use them all. */
enum {
    TOUR_WEB,    /* P-256, with a certificate and a limit */
    TOUR_WALLET, /* secp256k1 */
    TOUR_VAULT,  /* P-256, for key agreement */
    TOUR_KEYS
};

/* How long an administrator waits for work that makes no progress. */
#define TOUR_STALL_MS 4000

extern const uint8_t tour_recovery_secret[32];

typedef struct tour {
    world *w;                            /* t = 1, n = 4, refreshes off */
    world_process *host;                 /* of both clients */
    neph_client *administrator, *client; /* NULL until an act has needed them */
    neph_key keys[TOUR_KEYS];
    neph_span certificate;
    neph_identity pin; /* the link key that tour_lose_folder had a node print */
    neph_error error;  /* of a session */
} tour;

/* Always the same one, with nothing up and empty stores. */
world *tour_make_world(void);

/* Makes the world with nothing up, so that the caller can set its taps and settings. tour_begin
 * fills the disks too, from a cluster that is started and played once in a process. */
void tour_begin_empty(tour *t);
void tour_begin(tour *t);
void tour_end(tour *t);

/* As tour_begin, but client 0 is an owner, and has made a key whose name is undecided. Each node's
 * disk holds its promise. */
void tour_begin_with_claim(tour *t);

/* An act expects its `begin`, and world_start_servers. It stops at its first failure, and aborts at
 * none. */
typedef struct tour_act {
    const char *name;
    void (*begin)(tour *t);
    neph_result (*play)(tour *t);
    neph_result (*resume)(tour *t); /* what an operator must repeat after a failure, or NULL */
} tour_act;

enum {
    TOUR_LOOK_UP,
    TOUR_ROTATE,
    TOUR_CREATE = 5,
    TOUR_ACTS = 18
};
extern const tour_act tour_acts[TOUR_ACTS];

/* What acts are made of. A client's failure is NEPH_ERR_IO, with the cause in neph_last_error. */
NEPH_CHECK neph_result tour_open(neph_client **client, const char *path); /* unless it is open */
NEPH_CHECK neph_result tour_session(tour *t, neph_session **session);
NEPH_CHECK neph_result tour_create(tour *t, const char *name, const neph_curve *curve,
                                   neph_key_use use, neph_key *key);
NEPH_CHECK neph_result tour_import(tour *t, const char *name, const neph_curve *curve,
                                   neph_key *key);
NEPH_CHECK neph_result tour_publish(tour *t, neph_wire_record_t body);
NEPH_CHECK neph_result tour_enrol_owner(tour *t, const char *prefix); /* client 0 */
NEPH_CHECK neph_result tour_grant(tour *t, const neph_key *key);      /* to client 0 */
NEPH_CHECK neph_result tour_use(tour *t, const neph_key *key);  /* signs or agrees, as client 0 */
NEPH_CHECK neph_result tour_refresh(tour *t, const char *name); /* NULL for every key */
NEPH_CHECK neph_result tour_back_up(tour *t, neph_buffer *file);
void tour_wait(const tour *t, uint64_t ms);
void tour_close_clients(tour *t);

/* Signs while node 2 spoils its partial signatures, and in the accountable attempt tells this lie
 * first. It fails unless the combiner names the node. */
typedef enum tour_lie {
    TOUR_WRONG_PARTIAL,
    TOUR_WRONG_POINT,
    TOUR_WRONG_MASK
} tour_lie;
NEPH_CHECK neph_result tour_use_with_liar(tour *t, const neph_key *key, tour_lie lie);

/* Changes of the cluster. Each waits until the nodes have rotated and the keys have moved. */
NEPH_CHECK neph_result tour_start_cluster(tour *t); /* unless it is started */
NEPH_CHECK neph_result tour_set_recovery_key(tour *t);
NEPH_CHECK neph_result tour_replace_node(tour *t, uint32_t leaving, uint32_t coming);
NEPH_CHECK neph_result tour_readmit(tour *t, uint32_t node); /* unless `pin` is pinned */

/* Starts a node again with nothing but its identity and a new link key. */
void tour_lose_folder(tour *t, uint32_t node);

/* Appends an X.509 certificate for a P-256 key. */
void tour_certificate(neph_buffer *der, const neph_key *key);

/* Aborts, with the cause, unless the result is NEPH_OK. */
void tour_must(const tour *t, neph_result result);

/* Aborts if a node or the combiner has stopped by itself. */
void tour_check_running(const tour *t);

#endif
