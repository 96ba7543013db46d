#include "protocol/mesh/tallies.h"

#include <stdlib.h>

#define PLACES NEPH_NODE_SET_CAPACITY

/* Kept small, since a liar can fill the table and an enclave has little memory. */
typedef struct node_tally {
    uint8_t hash[NEPH_HASH_SIZE];
    uint64_t places; /* a bit for each speaker; never zero */
} node_tally;

_Static_assert(PLACES <= 64, "a tally has a bit for each place");

static uint64_t bit(size_t place)
{
    return UINT64_C(1) << place;
}

void neph_tallies_free(neph_tallies *tallies)
{
    neph_table_free(&tallies->table, free);
    *tallies = (neph_tallies){0};
}

bool neph_tallies_follow_roster(neph_tallies *tallies, const uint8_t roster[NEPH_HASH_SIZE])
{
    if (neph_id_equal(tallies->roster, roster))
        return false;
    neph_tallies_free(tallies);
    neph_id_copy(tallies->roster, roster);
    return true;
}

size_t neph_tallies_count(const neph_tallies *tallies)
{
    return tallies->table.count;
}

neph_node_set neph_tallies_find(const neph_tallies *tallies, const uint8_t hash[NEPH_HASH_SIZE])
{
    const node_tally *it = neph_table_find(&tallies->table, hash);
    neph_node_set nodes = {0};
    for (size_t place = 0; it && place < PLACES; place++)
        if (it->places & bit(place))
            neph_nodes_add(&nodes, tallies->speakers[place].node);
    return nodes;
}

void neph_tallies_remove(neph_tallies *tallies, const uint8_t hash[NEPH_HASH_SIZE])
{
    node_tally *it = neph_table_remove(&tallies->table, hash);
    for (size_t place = 0; it && place < PLACES; place++)
        tallies->speakers[place].said -= (it->places & bit(place)) != 0;
    free(it);
}

static void strike_out_loudest(neph_tallies *tallies)
{
    size_t loudest = 0;
    for (size_t place = 1; place < PLACES; place++)
        if (tallies->speakers[place].said > tallies->speakers[loudest].said)
            loudest = place;
    tallies->speakers[loudest].said = 0;
    for (size_t bucket = 0; bucket < NEPH_TABLE_BUCKETS; bucket++) {
        const neph_bucket *items = &tallies->table.buckets[bucket];
        for (uint32_t i = items->count; i-- > 0;) {
            node_tally *it = items->items[i];
            it->places &= ~bit(loudest);
            if (!it->places)
                neph_tallies_remove(tallies, it->hash);
        }
    }
}

/* The node's own place, or else one that no tally counts, or else PLACES. */
static size_t place_for(const neph_tallies *tallies, uint32_t node)
{
    size_t vacant = PLACES;
    for (size_t place = 0; place < PLACES; place++) {
        if (tallies->speakers[place].node == node)
            return place;
        if (tallies->speakers[place].said == 0)
            vacant = place;
    }
    return vacant;
}

neph_result neph_tallies_add(neph_tallies *tallies, size_t most, const uint8_t hash[NEPH_HASH_SIZE],
                             uint32_t node)
{
    const size_t place = place_for(tallies, node);
    if (place == PLACES)
        return NEPH_OK;
    node_tally *it = neph_table_find(&tallies->table, hash);
    if (!it) {
        while (tallies->table.count >= most)
            strike_out_loudest(tallies);
        NEPH_TRY(neph_table_reserve(&tallies->table, hash, 1));
        NEPH_REQUIRE(it = calloc(1, sizeof *it), NEPH_ERR_MEMORY);
        neph_id_copy(it->hash, hash);
        const neph_result reserved = neph_table_insert(&tallies->table, it);
        (void)reserved;
    }
    tallies->speakers[place].node = node;
    tallies->speakers[place].said += !(it->places & bit(place));
    it->places |= bit(place);
    return NEPH_OK;
}
