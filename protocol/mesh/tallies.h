/* Counts which nodes have said each of many things, such as that they hold a record.
 *
 * A dishonest node can say any number of things, so the count has a limit. At that limit the node
 * that has said the most is struck out, and what the others have said stands. */
#ifndef NEPH_PROTOCOL_MESH_TALLIES_H
#define NEPH_PROTOCOL_MESH_TALLIES_H

#include "base/table.h"
#include "protocol/wire/node_set.h"

/* All zeros is an empty one. */
typedef struct neph_tallies {
    uint8_t roster[NEPH_HASH_SIZE]; /* under which the nodes have spoken */
    neph_table table;
    struct {
        uint32_t node;
        size_t said; /* in how many tallies it is */
    } speakers[NEPH_NODE_SET_CAPACITY];
} neph_tallies;

void neph_tallies_free(neph_tallies *tallies);

/* An attacker may have t link keys of each roster, so words under two are never added up. Forgets
 * them all if this is another roster than before, and returns whether it is. */
bool neph_tallies_follow_roster(neph_tallies *tallies, const uint8_t roster[NEPH_HASH_SIZE]);

/* Notes that `node` has said what has this hash. No more than `most` hashes are kept, and no more
 * nodes than a set holds. */
NEPH_CHECK neph_result neph_tallies_add(neph_tallies *tallies, size_t most,
                                        const uint8_t hash[NEPH_HASH_SIZE], uint32_t node);

/* The nodes that have said it, which may be none. */
neph_node_set neph_tallies_find(const neph_tallies *tallies, const uint8_t hash[NEPH_HASH_SIZE]);

size_t neph_tallies_count(const neph_tallies *tallies); /* of hashes */
void neph_tallies_remove(neph_tallies *tallies, const uint8_t hash[NEPH_HASH_SIZE]);

#endif
