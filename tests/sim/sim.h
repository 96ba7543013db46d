/* One seed's story: a cluster is used and changed while everything that may go wrong does, and must
 * then recover.
 *
 *     story.c     what the administrator does
 *     members.c   and how it changes the cluster
 *     siege.c     what must hold while the liars go on
 *     recovery.c  what must hold at the end
 *     load.c      a client that keeps asking for signatures
 *     faults.c    crashes, disks, clocks and the network
 *     lies.c      dishonest nodes, and a dishonest combiner
 *     plots.c     whom the liars wrong, and when
 *     signing_lies.c  lies in and around accountable attempts
 *     forgery.c   certificates that their voters never made
 *     repairs.c   the rules of repair, and the lies in it
 *     attacker.h  an attacker who moves from node to node
 *     disks.c     the shares on each node's disk, and the rules about them
 *     link_keys.c the same for link keys
 *     wire.c      the rules about what nodes say
 *     secrets.c   every private key, and each node's secret memory
 *     stamps.c    a cheap stand-in for Ed25519 */
#ifndef NEPH_TESTS_SIM_H
#define NEPH_TESTS_SIM_H

#include "resharing/terms.h"
#include "tests/support/exchange_liar.h"
#include "tests/support/puppet.h"

#define SIM_MAX_KEYS 16
#define SIM_MAX_NODE (NEPH_MAX_NODES + PARTIES_SPARE_NODES)

/* A set of nodes, as bits by id. */
typedef uint64_t sim_nodes;
#define SIM_NODE(id) ((sim_nodes)1 << (id))

/* A version that some node has prepared or certified. */
typedef struct sim_version {
    uint8_t hash[NEPH_HASH_SIZE];
    neph_version *version;
    sim_nodes lost_by;     /* it was on a disk that the simulator took away, or on a copy's */
    bool is_roster;        /* it is of the cluster key, and certified */
    uint64_t certified_ms; /* when it became one */
} sim_version;

/* A run that somebody has proposed. */
typedef struct sim_run {
    uint8_t id[NEPH_HASH_SIZE];
    neph_terms terms;
    neph_identity next_keys[1 + SIM_MAX_NODE]; /* as offered in a rotation */
} sim_run;

/* A private key that some process has had: a link key, or an identity. */
typedef struct sim_private_key {
    uint8_t signing_key[NEPH_HASH_SIZE];
    uint8_t secret[NEPH_IDENTITY_SECRET_SIZE];
    neph_self *self;
    bool drawn_by_copy;
    uint32_t node;     /* whose link key it is, once a pin or a version has listed it */
    neph_since listed; /* the latest pin or version that does */
} sim_private_key;

/* What one row says of a version. */
typedef struct sim_holding {
    sim_version *of;
    bool certified;
    bool held[SIM_MAX_KEYS];
    neph_scalar shares[SIM_MAX_KEYS];
} sim_holding;

typedef struct sim_view {
    neph_buffer holdings;  /* sim_holding */
    neph_buffer revoked;   /* ids of keys, the destroyed among them */
    neph_buffer destroyed; /* ids of keys */
} sim_view;

/* What a node's row of link keys holds. */
typedef struct sim_keyring {
    neph_buffer row;
    neph_buffer keys;     /* neph_link_key */
    neph_since certified; /* of its entry in the roster that is kept with them */
} sim_keyring;

/* NOLINTBEGIN(bugprone-macro-parentheses): they declare `item`. */
#define SIM_EACH(type, item, buffer)                                     \
    for (type *item = (type *)(buffer)->data,                            \
              *end = item ? item + (buffer)->size / sizeof *item : NULL; \
         item != end; item++)
#define SIM_DECODE(item, frame) \
    neph_wire_##item##_t item;  \
    MUST(neph_wire_decode(NEPH_WIRE(item, &item), neph_buffer_span(&(frame)->body)))
/* NOLINTEND(bugprone-macro-parentheses) */

typedef struct sim_key {
    uint8_t id[NEPH_HASH_SIZE];
    bool named;
    bool ended;     /* its revocation or destruction has been ordered */
    bool destroyed; /* likewise, its destruction */
    bool orphan;    /* a holder retired before it was certified */
    bool barred;    /* n - t nodes have acknowledged either */
} sim_key;

typedef struct sim_totals {
    uint64_t steps, virtual_ms, versions, rotations, signatures, documents, readmissions, drops,
        faults, lies;
    uint64_t periods, thefts, copies, forgeries;
    uint64_t sieges, siege_requests, siege_answers, longest_wait_ms;
    uint64_t findings;
    uint64_t trace;
} sim_totals;

typedef enum sim_aim {
    SIM_AT_EVERYBODY,
    SIM_AT_SOME,
    SIM_AT_ONE
} sim_aim;

typedef struct sim_plot {
    sim_aim aim;
    uint32_t percent; /* of the chances to lie that are taken */
    bool colludes, eager;
    bool roams, rests; /* at each turn they pick new victims; they behave in every other turn */
    bool resting;
    uint64_t turn_ms;
    sim_nodes victims[1 + SIM_MAX_NODE]; /* of each liar */
} sim_plot;

typedef struct sim {
    uint64_t seed;
    seeded dice;
    world *w;
    puppet *admin, *client;
    neph_ledger truth; /* every document, and the highest roster and certificates seen anywhere */
    sim_key keys[SIM_MAX_KEYS];
    size_t key_count;
    bool making_a_key;
    bool has_siege, besieged; /* the story has one; it is going on */
    sim_totals totals;

    sim_nodes started; /* ever, and not dropped since */
    sim_nodes retired, dropped;
    sim_nodes liars;
    sim_nodes named;     /* as cheaters, by any node */
    sim_nodes amnesiacs; /* back from an old or empty disk, and not yet caught up */
    sim_nodes exiles;    /* they may have lost their link key, and wait to be readmitted */
    sim_nodes stolen, ever_stolen; /* by the attacker: in this period, and in any */
    struct attacker *attacker;     /* NULL in most stories */

    /* disks.c */
    neph_table versions; /* sim_version */
    sim_view views[1 + SIM_MAX_NODE];

    /* link_keys.c */
    sim_keyring keyrings[1 + SIM_MAX_NODE];
    neph_link_key latest[1 + SIM_MAX_NODE]; /* in any pin or roster, those that lost included */

    /* secrets.c */
    neph_table private_keys; /* sim_private_key */
    neph_buffer blocks;

    /* forgery.c */
    neph_table forged;

    /* repairs.c */
    neph_table repairs;
    sim_nodes asked_twice[1 + SIM_MAX_NODE]; /* the helpers that got one of its requests again */

    /* wire.c */
    neph_table runs; /* sim_run */
    neph_table asks, spent;
    size_t log_read[1 + SIM_MAX_NODE];

    /* load.c */
    uint64_t request_gap_ms, request_ms; /* no load while the gap is 0 */
    neph_buffer requests;
    neph_buffer complaints; /* the tags of the requests to send again */

    /* faults.c */
    uint64_t fault_gap_ms, fault_ms; /* no faults while the gap is 0 */
    uint32_t fault_kinds;            /* bits */
    uint64_t mend_ms[WORLD_MAX_PROCESSES], mend_network_ms;
    world_disk snapshots[1 + SIM_MAX_NODE];

    /* lies.c */
    uint64_t lie_kinds; /* bits; no lies while there are none */
    sim_plot plot;
    struct sim_hoard *hoard;

    /* signing_lies.c */
    struct {
        bool spoils, sly;
        exchange_spy spy;
        size_t log_read[2];
    } signing;
} sim;

/* Ends the process if a rule is broken. */
sim_totals sim_play(uint64_t seed);

_Noreturn void sim_fail(const sim *s, const char *format, ...) NEPH_PRINTF(2, 3);
void sim_tell(const sim *s, const char *format, ...) NEPH_PRINTF(2, 3);
void sim_tell_outcome(const sim *s, const char *what, neph_result result);

uint64_t sim_roll(sim *s, uint64_t least, uint64_t most);
bool sim_chance(sim *s, uint32_t percent);
#define SIM_PICK(s, array) ((array)[sim_roll((s), 0, NEPH_COUNT(array) - 1)])
uint32_t sim_pick_node(sim *s, sim_nodes among); /* 0 if there is none */
sim_nodes sim_members(const neph_document *document);
uint32_t sim_count(sim_nodes nodes);
const neph_document *sim_head(const sim *s);
void *sim_allocate(size_t size);

/* The place in the chain of the oldest document that still holds a key or the cluster key. */
size_t sim_oldest_document(const sim *s);

/* The nodes that count against t: liars, amnesiacs, the stolen, and dropped members of that
 * document or a later one. */
sim_nodes sim_faulty(const sim *s);

/* The least t of those documents. */
uint32_t sim_threshold(const sim *s);

void sim_start_node(sim *s, uint32_t id);
void sim_change_members(sim *s);
void sim_readmit(sim *s, sim_nodes nodes);
void sim_readmit_a_node(sim *s);
void sim_readmit_exiles(sim *s);
void sim_switch_off(sim *s, uint32_t id);
void sim_drop_a_node(sim *s);
/* Whether the other nodes are enough to rotate up to the head, and to hold runs there. */
bool sim_can_do_without(const sim *s, sim_nodes absent);

void sim_order_refresh(sim *s);
void sim_recover(sim *s);

void sim_hold_out(sim *s);
/* The bounds on a node's store and on its heap, which is what its death frees. */
void sim_check_store(sim *s, const world_process *node);
void sim_weigh_and_kill(sim *s, world_process *node);

void sim_plot_begin(sim *s);
void sim_plot_end(void);
bool sim_plot_strikes(sim *s, const world_frame *frame);

void sim_load_tick(sim *s);
void sim_load_answered(sim *s, const world_frame *frame);
void sim_load_refused(sim *s, const world_frame *frame);

void sim_faults_tick(sim *s);
void sim_faults_aim(sim *s, const world_frame *frame);
void sim_faults_end(sim *s);

void sim_lie(sim *s, world_frame *frame);
void sim_lies_tick(sim *s);
void sim_lies_free(sim *s);

void sim_signing_lies_begin(sim *s);
bool sim_lie_in_signing(sim *s, world_frame *frame); /* true if no other lie is to be told in it */
void sim_check_findings(sim *s, const world_process *process);

/* Replaces `out` by a certificate that outbids a true one. For each participant that has a signer
 * it holds a vote of the forger's, by that key or by that node's share; the other votes stay. */
void sim_forge(sim *s, neph_buffer *out, neph_wire_commit_certificate_t certificate,
               const neph_self *const signers[1 + SIM_MAX_NODE]);

/* Keeps a copy of each private key that is opened, and with an attacker track of secret memory. */
void sim_secrets_begin(sim *s);
void sim_secrets_end(sim *s);
sim_private_key *sim_private_key_of(const sim *s,
                                    const uint8_t signing_key[NEPH_HASH_SIZE]); /* or NULL */
void sim_read_secret_memory(const sim *s, const world_process *process, neph_buffer *out);

/* Each of these ends by checking that nobody is locked out. */
void sim_link_keys_written(sim *s, uint32_t node, bool replaced);
void sim_learn_document(sim *s, neph_span encoded);
void sim_note_link_keys(sim *s, const neph_version *version, bool certified);
bool sim_holds_link_key(const sim *s, uint32_t node, const neph_identity *key);
/* The node's latest entry in any roster on its disk. */
neph_since sim_certified_on_disk(const sim *s, uint32_t node);
void sim_link_keys_free(sim *s);

/* After a node's write; and after the simulator has swapped its disk. */
void sim_disk_written(sim *s, uint32_t node);
void sim_disk_replaced(sim *s, uint32_t node);
void sim_copy_written(sim *s, const world_process *copy);
void sim_learn_roster(sim *s, neph_span encoded);
/* The newest certified version of a key or of the cluster key, or NULL. */
const neph_version *sim_newest(const sim *s, const uint8_t *key);
size_t sim_index_in(const neph_version *version, const uint8_t *key); /* or NEPH_NOT_LISTED */
void sim_learn_certificate(sim *s, const neph_wire_commit_certificate_t *certificate);
const sim_holding *sim_holding_of(const sim *s, uint32_t node, const uint8_t *hash);
/* The node's share of the key's newest certified version, or NULL. */
const neph_scalar *sim_share(const sim *s, uint32_t node, const uint8_t *key);
/* Whether it holds a share of the key below this version, or for NULL any. */
bool sim_holds_below(const sim *s, uint32_t node, const uint8_t *key, const neph_version *version);
/* Whether it holds a share of any version of the key but this, a prepared one too. */
bool sim_holds_other(const sim *s, uint32_t node, const uint8_t *key, const neph_version *version);
/* Whether one of these nodes has any certificate for the key on its disk. */
bool sim_is_certified_on(const sim *s, sim_nodes nodes, const uint8_t *key);
bool sim_lists(const neph_buffer *ids, const uint8_t *id);
bool sim_is_destroyed(const sim *s, const uint8_t *key);
void sim_disks_free(sim *s);

/* A frame as its sender made it; a frame as it travels; and a node's log after its step. */
void sim_check_sent(sim *s, const world_frame *frame);
void sim_note_delivered(sim *s, const world_frame *frame);
void sim_check_log(sim *s, const world_process *process);
/* Whom the log has accused of the deed since `*read`. None of them may be honest. */
sim_nodes sim_check_named(const sim *s, const world_process *process, size_t *read,
                          const char *deed);
void sim_check_unique(sim *s, const char *what, uint32_t node, neph_span bytes);

/* Returns whether the version had been on that node's disk before. */
bool sim_note_durable(sim *s, uint32_t node, const uint8_t version[NEPH_HASH_SIZE]);

void sim_wire_free(sim *s);

void sim_repairs_check_sent(sim *s, const world_frame *frame);
void sim_repairs_note_delivered(sim *s, const world_frame *frame);
/* Whether a liar has itself to thank for what its core says of a helper. */
bool sim_repairs_excuse(const sim *s, uint32_t target, uint32_t helper, const char *charge);
bool sim_repairs_lie(sim *s, world_frame *frame); /* whether it has changed the frame */
void sim_repairs_free(sim *s);

#endif
