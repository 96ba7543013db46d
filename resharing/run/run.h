/* One run, from its accepted proposal to the prepared share. A run is only the work in hand: ending
 * one, for whatever reason, never touches a share that it has prepared. */
#ifndef NEPH_RESHARING_RUN_RUN_H
#define NEPH_RESHARING_RUN_RUN_H

#include "resharing/blame/complaints.h"
#include "resharing/context.h"
#include "resharing/dealing.h"
#include "resharing/key_exchange.h"

/* A RunComplaint carries the first four. */
typedef enum neph_phase {
    NEPH_STARTING,  /* this node has not done its part yet */
    NEPH_PLEDGING,  /* before it deals, waits for every pledge, or in a rotation for every next key
                     */
    NEPH_DEALING,   /* waits for every dealing */
    NEPH_VOTING,    /* has prepared, and waits for the certificate */
    NEPH_FAILED,    /* for the reason in `failure`, which its owner has yet to act on */
    NEPH_CERTIFIED, /* kept a while, to hold the administrator's names */
    NEPH_ENDED      /* kept a while, so that late frames find it */
} neph_phase;

typedef struct neph_run {
    struct neph_run *next;
    neph_terms terms;
    neph_phase phase;
    uint64_t started_ms, deadline_ms;
    uint32_t proposer; /* a node, or 0 for the administrator on `link` */
    uint64_t link, tag;

    neph_wire_refusal_t failure;
    bool declines; /* the other participants are to be told of the failure */

    uint64_t complain_ms; /* when it will have waited long enough in this phase to say so */
    neph_complaints complaints;
    neph_node_set told; /* those to which we have passed the proposal on */

    neph_deal deal;      /* our own, until it is sent */
    uint8_t *run_secret; /* of the RunKey; in secret memory */

    neph_key_exchange exchange; /* of a rotation */

    /* The arrays have one item for each dealer. */
    neph_node_set pledged, dealt;
    uint8_t pledges[NEPH_MAX_NODES][NEPH_HASH_SIZE];
    neph_dealing_receipt receipts[NEPH_MAX_NODES];
    neph_buffer commitments[NEPH_MAX_NODES];
    neph_secrets values;

    neph_node_set unchecked;     /* dealers in a refresh: the check of the sum stands for theirs */
    neph_combined_keys combined; /* until it is prepared */
    uint64_t sliced_ms;          /* when it last worked on a slice of its keys */

    uint8_t hash[NEPH_HASH_SIZE];            /* the run hash, once prepared */
    neph_buffer early_votes[NEPH_MAX_NODES]; /* those that came before then */

    bool abstains;          /* it is in NEPH_VOTING with nothing prepared, to compare dealings */
    neph_node_set compared; /* those that have shown us their dealings, in a vote unlike ours */
} neph_run;

bool neph_run_is_live(const neph_run *run);

/* What the dealer at this position has dealt this node: one value for each key. */
neph_scalar *neph_run_values_from(const neph_run *run, size_t dealer);

/* The nodes that must be heard before anybody deals. In key generation nobody shows its commitments
 * until all are bound to theirs, so that none can steer the key. */
neph_node_set neph_run_unheard(const neph_run *run);

/* Does what the run's phase allows, and fails it if it has waited in vain. A run of many keys takes
 * many steps, each short enough for a request to wait for. A run that nodes proposed is not
 * prepared before the steady time `prepare_after_ms`. */
void neph_run_advance(const neph_resharing_context *context, neph_run *run,
                      uint64_t prepare_after_ms);
void neph_run_watch(const neph_resharing_context *context, neph_run *run);

/* Takes a PLEDGE, NEXT_KEY, DEALING, ACCUSATION, VOTE or RUN_COMPLAINT from a node, or from the
 * administrator if `sender` is 0. */
NEPH_CHECK neph_result neph_run_receive(const neph_resharing_context *context, neph_run *run,
                                        uint32_t sender, const neph_frame *frame);

/* Fails a live run. To give up is to tell the other participants as well. */
void neph_run_fail(neph_run *run, neph_wire_refusal_t why);
void neph_run_give_up(neph_run *run, neph_wire_refusal_t why);

/* Tells the run's nodes that these keep this one from doing its part. In the phase NEPH_STARTING it
 * is out of the run because of them. Unlike a decline, this ends the run for nobody. */
void neph_run_complain(const neph_resharing_context *context, neph_run *run, neph_phase phase,
                       const neph_node_set *nodes);

/* One of the two has spoiled the run. That makes a dispute only if a node proposed it to us: an
 * administrator, or whoever passes on an old proposal, could set honest nodes against each other.
 */
void neph_run_dispute(const neph_resharing_context *context, const neph_run *run, uint32_t accuser,
                      uint32_t accused);

/* Wipes its secrets, and frees what it has gathered. */
void neph_run_wipe(neph_run *run);

/* A refusal that blames one node, or nobody for 0. */
neph_wire_refusal_t neph_blame(neph_result result, uint32_t node);

#endif
