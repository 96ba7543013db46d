/* Takes in the records that nodes pass on, and counts who vouches for those that one node's word
 * is not enough for.
 *
 * Whether an owner may sign a record, and whether a name is free, depends on when the record
 * arrives. A party that hears of it late, such as a new node, may find that the owner has been
 * removed since. It takes the record once t + 1 members of one document have sent it under one
 * roster, because an honest one of them took it in time. */
#ifndef NEPH_PROTOCOL_MESH_VOUCHERS_H
#define NEPH_PROTOCOL_MESH_VOUCHERS_H

#include "protocol/ledger/ledger.h"
#include "protocol/mesh/tallies.h"

/* All zeros is an empty one. */
typedef struct neph_vouchers {
    neph_tallies pending; /* the records that too few have vouched for so far */
} neph_vouchers;

void neph_vouchers_free(neph_vouchers *vouchers);

/* As neph_ledger_add_record, for a record that `node` sent over a link on which it proved its link
 * key. A record that is still pending succeeds with `*added` NULL. `added` must not be NULL. */
NEPH_CHECK neph_result neph_vouchers_add_record(neph_vouchers *vouchers, neph_ledger *ledger,
                                                uint32_t node, neph_span encoded, uint64_t clock_ms,
                                                const neph_record **added, neph_error *error);

#endif
