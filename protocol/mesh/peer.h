/* What the mesh and its owner, a node or a combiner, have in common: peers, routes and callbacks.
 */
#ifndef NEPH_PROTOCOL_MESH_PEER_H
#define NEPH_PROTOCOL_MESH_PEER_H

#include "protocol/ledger/ledger.h"
#include "protocol/mesh/link.h"

/* Nodes and combiners ping each other this often. A peer is out of reach after NEPH_QUIET_MS of
 * silence, and its link is closed after NEPH_SILENT_MS. */
#define NEPH_PING_MS 400
#define NEPH_QUIET_MS 1500
#define NEPH_SILENT_MS 6000

/* A start goes on while fetching brings new items, but for no longer than this. */
#define NEPH_LONGEST_START_MS 60000

#define NEPH_DEFAULT_USER_LINKS 4096

/* Sets of roles. */
#define NEPH_MESH_DAEMONS (NEPH_NODE | NEPH_COMBINER)
#define NEPH_MESH_KEY_MAKERS (NEPH_ADMINISTRATOR | NEPH_OWNER)
#define NEPH_MESH_AUDITORS (NEPH_ADMINISTRATOR | NEPH_AUDITOR)
#define NEPH_MESH_USERS (NEPH_ADMINISTRATOR | NEPH_OWNER | NEPH_CLIENT | NEPH_AUDITOR)

/* The far end of one link. The pointer lasts until `peer_left` has been called for it, which
 * happens only in neph_mesh_event and neph_mesh_tick, and never inside a route. */
typedef struct neph_peer {
    uint64_t number; /* of the link */
    neph_role role;
    uint32_t node; /* its id, if it is a node */
    neph_link link;
    neph_link_key link_key; /* the one that it proved last, if it is a node */
    /* The link is being renewed. A frame that arrives meanwhile is from the session before, and so
     * may be from whoever holds a link key of the period before. */
    bool outdated;
    uint64_t heard_ms;
    bool unwritable;            /* as its last ping said */
    uint64_t clock_ms;          /* likewise */
    neph_wire_node_view_t view; /* likewise, if it is a node */
    uint64_t pinged_ms;         /* when that ping came; 0 before the first */
    bool synced;                /* at some time on this link, we have had everything that it had */
    bool sent_early;            /* a record of its was refused because we did not know the key */
    size_t unvouched;           /* its records in this round that may wait for other nodes' word */
    uint8_t ledger[NEPH_HASH_SIZE];      /* the digest in its last ping */
    uint8_t roster_sent[NEPH_HASH_SIZE]; /* the last that it got for being behind */
    void *own;                           /* for the mesh's owner */
} neph_peer;

/* Who may send a type of frame, and what handles it. If the handler fails, a tagged frame is
 * answered by a refusal; NEPH_ERR_MALFORMED also closes the link. An answer's route sets
 * `is_answer`, so that it is never answered in turn. A type without a route is refused if it is
 * tagged and ignored if not, which lets a later release add types. */
typedef struct neph_route {
    neph_wire_type_t type;
    unsigned roles;
    neph_result (*handle)(void *owner, neph_peer *peer, const neph_frame *frame);
    bool is_answer;
} neph_route;

/* Routes whose handlers all get `context`. */
typedef struct neph_route_table {
    void *context;
    const neph_route *routes;
    size_t count;
} neph_route_table;

/* A look-up whose KEYs have been sent, and whose DONE must carry endorsements. */
typedef struct neph_lookup_answer {
    uint64_t tag;
    bool patient;
    bool peer_lacks_roster;
    neph_wire_ask_endorsement_t ask; /* under the ledger's roster, which is a rotated one */
} neph_lookup_answer;

/* How far a combiner is with fetching one key. */
typedef enum neph_key_fetch_state {
    NEPH_KEY_NOT_FETCHED, /* there is no need, or too few nodes to ask */
    NEPH_KEY_ON_ITS_WAY,
    NEPH_KEY_FETCHED,     /* if the ledger lacks it now, there is no such key */
    NEPH_KEY_FETCH_FAILED /* too few nodes have answered; it is tried again in a moment */
} neph_key_fetch_state;

typedef struct neph_mesh_owner {
    void *context;
    const neph_route *routes;
    size_t route_count;
    void (*peer_joined)(void *context, neph_peer *peer);
    void (*peer_left)(void *context, neph_peer *peer);
    /* An administrator sent a tagged document or record that the ledger now holds. The owner sends
     * the RECEIPT. */
    neph_result (*published)(void *context, neph_peer *peer, uint64_t tag,
                             const uint8_t hash[NEPH_HASH_SIZE]);
    /* Both are NULL for a combiner. The first offers a node a claim that needs agreement, and the
     * second asks whether it may give a receipt for a record. */
    neph_result (*offer_claim)(void *context, neph_record_source source, neph_span encoded,
                               neph_error *error);
    neph_result (*check_unopposed)(void *context, const neph_record *record, neph_error *error);
    /* The owner sends the DONE, now or later. A failure is sent as a refusal. */
    neph_result (*lookup_answered)(void *context, neph_peer *peer,
                                   const neph_lookup_answer *answer);
    /* A look-up found a key that its client has no grant for. May be NULL. */
    void (*lookup_denied)(void *context, const neph_wire_denied_lookup_t *lookup);
    /* A frame of this type from a client or an administrator was refused. May be NULL. */
    void (*refused)(void *context, const neph_peer *peer, uint32_t type, neph_result result);
    /* Nobody dials a combiner, so it dials even before it has seen a document that names it. */
    bool is_combiner;
    size_t max_user_links; /* of one identity; 0 for NEPH_DEFAULT_USER_LINKS */

    /* A node's present link key; NULL if it has none that counts. If the ledger's roster does not
     * list it, `*late_roster` is set to the one that brought it in. It changes only with the
     * ledger's roster or head. */
    const neph_self *(*link_key)(void *context, neph_span *late_roster);
    /* An answer to a FETCH has come to records that the owner has abridged. The owner sends them
     * whole, and then a DONE that holds `last`. If NULL, those are left out. */
    neph_result (*send_stored)(void *context, neph_peer *peer, uint64_t tag, neph_span subjects,
                               neph_span last);
    /* An admitted peer's link has been renewed. May be NULL. */
    void (*peer_renewed)(void *context, neph_peer *peer);
    /* Somebody with this node's identity could not prove its link key. Called at most once a minute
     * for each node. May be NULL. */
    void (*link_key_refused)(void *context, uint32_t node, const char *address);
} neph_mesh_owner;

/* Tags from here up are those of the mesh's own questions. */
#define NEPH_MESH_TAGS 0xffffff0000000000

#endif
