#include "protocol/mesh/vouchers.h"

#include <stdlib.h>

#include "protocol/mesh/link_proof.h"

/* An owner signs at most four records about each key. Only a dishonest node sends more. */
#define MAX_PENDING (4 * NEPH_MAX_KEYS)

void neph_vouchers_free(neph_vouchers *vouchers)
{
    neph_tallies_free(&vouchers->pending);
}

/* Whether that many nodes could open the cluster key, or any other, as the shares now lie. */
static bool exceeds_a_threshold(const neph_ledger *ledger, size_t nodes)
{
    if (nodes > ledger->chain.head->body.threshold ||
        (ledger->roster && nodes > ledger->roster->version->document->body.threshold))
        return true;
    neph_cursor at = {0};
    for (const neph_version *it; (it = neph_table_next(&ledger->versions, &at));)
        if (nodes > it->document->body.threshold)
            return true;
    return false;
}

/* Earlier documents count too, because the nodes that a change removes hand the records on. But
 * once the keys have moved to a higher threshold, t + 1 nodes of the old one may all be liars. */
static bool suffice(const neph_node_set *senders, const neph_ledger *ledger)
{
    const neph_chain *chain = &ledger->chain;
    for (const neph_document *it = chain->head; it;
         it = neph_chain_earlier(chain, chain->head, it)) {
        size_t members = 0;
        for (size_t i = 0; i < senders->count; i++)
            members += neph_document_node(it, senders->ids[i]) != NULL;
        if (members > it->body.threshold && exceeds_a_threshold(ledger, members))
            return true;
    }
    return false;
}

/* Counts `node` for the record, and gives the record's hash. */
static neph_result count(uint8_t hash[NEPH_HASH_SIZE], neph_vouchers *vouchers,
                         const neph_ledger *ledger, uint32_t node, neph_span encoded)
{
    neph_tallies_follow_roster(&vouchers->pending, neph_roster_hash_or_zeros(ledger->roster));
    neph_record *record;
    NEPH_TRY(neph_record_parse(&record, &ledger->chain, encoded, NULL));
    neph_id_copy(hash, record->hash);
    free(record);
    return neph_tallies_add(&vouchers->pending, MAX_PENDING, hash, node);
}

neph_result neph_vouchers_add_record(neph_vouchers *vouchers, neph_ledger *ledger, uint32_t node,
                                     neph_span encoded, uint64_t clock_ms,
                                     const neph_record **added, neph_error *error)
{
    const neph_result result =
        neph_ledger_add_record_from(ledger, NEPH_FROM_NODE, encoded, clock_ms, added, error);
    if (result == NEPH_OK && *added)
        neph_tallies_remove(&vouchers->pending, (*added)->hash);
    if (result != NEPH_ERR_DENIED && result != NEPH_ERR_NAME_IN_USE)
        return result;

    uint8_t hash[NEPH_HASH_SIZE];
    NEPH_TRY(count(hash, vouchers, ledger, node, encoded));
    const neph_node_set senders = neph_tallies_find(&vouchers->pending, hash);
    if (!suffice(&senders, ledger))
        return NEPH_OK;
    neph_tallies_remove(&vouchers->pending, hash);
    return neph_ledger_add_record_from(ledger, NEPH_FROM_ENOUGH_NODES, encoded, clock_ms, added,
                                       error);
}
