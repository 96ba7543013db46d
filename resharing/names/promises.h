/* How the nodes agree on a claim on a name that an owner, or one administrator of several, has
 * signed alone. It is Bracha's reliable broadcast, over links on which link keys were proved:
 *
 *     ECHO    A node that would take the claim, because its labels are free, says so to all.
 *     READY   A node says this after 2t + 1 ECHOs, or t + 1 READYs.
 *     At 2t + 1 READYs it adds the claim to its ledger. So what one honest node adds, all do.
 *
 * To say either is a promise, which is on disk first: the node gives no receipt for a claim that
 * the promised one would defeat. Any 2t + 1 nodes and any n - t have an honest one in common. So
 * once a claim has n - t receipts, no rival that would defeat it has the ECHOs, or ever gets them
 * while the key has that name. */
#ifndef NEPH_RESHARING_NAMES_PROMISES_H
#define NEPH_RESHARING_NAMES_PROMISES_H

#include "protocol/mesh/tallies.h"
#include "resharing/context.h"
#include "resharing/quota/quota.h"

/* Set `context`, and leave the rest zero. */
typedef struct neph_promises {
    const neph_resharing_context *context;

    /* Private. */
    neph_table given;
    neph_tallies echoed, ready; /* by claim; this node counts too */
    neph_quota_memo quota;
} neph_promises;

void neph_promises_free(neph_promises *promises);

/* Promises a claim that needs agreement, or says why not. `source` is NEPH_FROM_NODE for one that
 * was fetched, which a busy node passes over, and else NEPH_FROM_ANYBODY. */
NEPH_CHECK neph_result neph_promises_offer(neph_promises *promises, neph_record_source source,
                                           neph_span encoded, neph_error *error);

/* Handles CLAIM_ECHO, CLAIM_READY and CLAIM_HELD, from nodes. */
NEPH_CHECK neph_result neph_promises_receive(neph_promises *promises, neph_peer *peer,
                                             const neph_frame *frame);

/* Once in each step, after the events. */
void neph_promises_tick(neph_promises *promises);

/* NEPH_ERR_NAME_IN_USE if a claim that this node has promised would defeat the record. */
NEPH_CHECK neph_result neph_promises_check_unopposed(const neph_promises *promises,
                                                     const neph_record *record, neph_error *error);

/* For the store: the promised record with this hash, or NULL; and one that was stored. Call
 * neph_promises_start once the whole store has been read. */
const neph_record *neph_promises_find(const neph_promises *promises,
                                      const uint8_t hash[NEPH_HASH_SIZE]);
NEPH_CHECK neph_result neph_promises_load(neph_promises *promises, neph_span encoded);
NEPH_CHECK neph_result neph_promises_start(neph_promises *promises);

#endif
