/* What a node checks, beyond its usual consent, when an owner orders a key generation or an import:
 * the kind of run, the names, the mark in the chain codes, and the quota. */
#ifndef NEPH_RESHARING_QUOTA_QUOTA_H
#define NEPH_RESHARING_QUOTA_QUOTA_H

#include "resharing/run/run.h"

/* `others` are the node's runs so far. A proposal beyond the quota is NEPH_ERR_KEY_LIMIT, with
 * `why->key_limit` set, and one beyond the owner's rights NEPH_ERR_DENIED. */
NEPH_CHECK neph_result neph_quota_check(const neph_resharing_context *context,
                                        const uint8_t owner[NEPH_HASH_SIZE],
                                        const neph_terms *terms, const neph_run *others,
                                        neph_wire_refusal_t *why);

/* The last count of an owner's keys, so that a batch of names costs one. All zeros is none. */
typedef struct neph_quota_memo {
    uint8_t enrolment[NEPH_HASH_SIZE];
    uint64_t at_ms;
    size_t live_keys, count;
} neph_quota_memo;

/* A dishonest node can hold its vote back, and certify an owner's run long after it failed. So an
 * owner that is past its quota names no key, and a key without a name is of no use. The record is a
 * claim that neph_ledger_check_claim has passed. */
NEPH_CHECK neph_result neph_quota_check_name(neph_quota_memo *memo,
                                             const neph_resharing_context *context,
                                             const neph_record *record, neph_error *error);

#endif
