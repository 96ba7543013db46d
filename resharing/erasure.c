#include "resharing/erasure.h"

#define ASK_EVERY_MS 500
#define MAX_HASHES 4096

neph_debt *neph_debts(const neph_holding *holding, size_t *count)
{
    *count = holding->debts.size / sizeof(neph_debt);
    return (neph_debt *)holding->debts.data;
}

static neph_debt *debt_of(const neph_holding *holding, uint32_t node)
{
    size_t count;
    neph_debt *debts = neph_debts(holding, &count);
    for (size_t i = 0; i < count; i++)
        if (debts[i].node == node)
            return &debts[i];
    return NULL;
}

static void settle(neph_holding *holding, uint32_t node)
{
    size_t count;
    const neph_debt *debts = neph_debts(holding, &count);
    neph_debt *debt = debt_of(holding, node);
    if (debt) {
        *debt = debts[count - 1];
        neph_buffer_truncate(&holding->debts, (count - 1) * sizeof *debt);
    }
}

static bool has_retired(const neph_resharing *resharing, uint32_t node)
{
    return !neph_document_node(resharing->ledger->chain.head, node) &&
           neph_ledger_record(resharing->ledger, NEPH_WIRE_RECORD_RETIRED, NULL, NULL, node);
}

static void owe(neph_resharing *resharing, neph_holding *holding, neph_debt debt)
{
    neph_debt *known = debt_of(holding, debt.node);
    if (known && debt.since_ms < known->since_ms)
        *known = debt;
    if (!known && !has_retired(resharing, debt.node) &&
        neph_buffer_append(&holding->debts, NEPH_SPAN(&debt, sizeof debt)) != NEPH_OK)
        resharing->journal.broken = true;
}

void neph_erasure_inherit(neph_resharing *resharing, const neph_version *heir,
                          const neph_version *from)
{
    if (resharing->erasure.inherited_from == from)
        return;
    resharing->erasure.inherited_from = from;
    neph_holding *holding = neph_vault_find(&resharing->vault, heir->hash);
    const neph_holding *old = neph_vault_find(&resharing->vault, from->hash);
    if (!holding || !old)
        return;
    size_t count;
    const neph_debt *debts = neph_debts(old, &count);
    for (size_t i = 0; i < count; i++)
        owe(resharing, holding, debts[i]);
    for (size_t i = 0; i < from->header.participants_count; i++)
        owe(resharing, holding, (neph_debt){from->header.participants[i], old->born_ms});
}

/* The certificate is on our disk, so all that lay below it is gone from there. */
static bool is_committed(const neph_resharing *resharing, const neph_holding *holding)
{
    return holding && !holding->prepared && holding->write <= resharing->journal.durable;
}

/* A list that is full, or for which there is no memory, is short; the rest is asked for later. */
static bool list_hash(neph_buffer *list, const neph_holding *holding)
{
    return list->size < MAX_HASHES * NEPH_HASH_SIZE &&
           neph_buffer_append(list, NEPH_SPAN_OF(holding->hash)) == NEPH_OK;
}

static void send_list(neph_resharing *resharing, neph_peer *peer, neph_wire_type_t type,
                      const neph_buffer *list)
{
    const neph_wire_hashes_t message = {neph_buffer_span(list)};
    if (list->size > 0)
        neph_mesh_send(resharing->mesh, peer, type, 0, NEPH_WIRE(hashes, &message));
}

neph_result neph_erasure_receive(neph_resharing *resharing, neph_peer *peer,
                                 const neph_frame *frame)
{
    neph_wire_hashes_t message;
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(hashes, &message), frame->body));
    NEPH_REQUIRE(message.hashes.size % NEPH_HASH_SIZE == 0, NEPH_ERR_MALFORMED);
    NEPH_SCOPED_BUFFER(erased);
    for (size_t at = 0; at < message.hashes.size; at += NEPH_HASH_SIZE) {
        neph_holding *holding = neph_vault_find(&resharing->vault, message.hashes.data + at);
        if (holding && frame->type == NEPH_WIRE_ERASED)
            settle(holding, peer->node);
        else if (is_committed(resharing, holding) && !list_hash(&erased, holding))
            break;
    }
    send_list(resharing, peer, NEPH_WIRE_ERASED, &erased);
    return NEPH_OK;
}

static void announce(neph_resharing *resharing)
{
    const uint32_t own = neph_resharing_own_id(resharing);
    NEPH_SCOPED_BUFFER(erased);
    neph_cursor at = {0};
    for (neph_holding *holding; (holding = neph_table_next(&resharing->vault.holdings, &at));)
        if (!holding->announced && is_committed(resharing, holding)) {
            holding->announced = true;
            settle(holding, own);
            if (holding->version->header.kind != NEPH_WIRE_RUN_GENERATE)
                list_hash(&erased, holding);
        }
    for (neph_peer *peer = NULL; (peer = neph_mesh_next(resharing->mesh, peer));)
        if (peer->role == NEPH_NODE && peer == neph_mesh_node(resharing->mesh, peer->node))
            send_list(resharing, peer, NEPH_WIRE_ERASED, &erased);
}

static void ask(neph_resharing *resharing, neph_peer *peer)
{
    const int64_t before_ms = (int64_t)resharing->step->now.steady_ms - ASK_EVERY_MS;
    NEPH_SCOPED_BUFFER(owed);
    neph_cursor at = {0};
    for (const neph_holding *holding; (holding = neph_table_next(&resharing->vault.holdings, &at));)
        if (debt_of(holding, peer->node) &&
            (holding->reloaded || holding->committed_ms < before_ms) && !list_hash(&owed, holding))
            break;
    send_list(resharing, peer, NEPH_WIRE_ASK_ERASED, &owed);
}

/* Shares of a key generation that was never certified are shares of no key. But a name shows that
 * a certificate is on its way, and a retired node could not help to move that key. */
static bool holds_a_key(const neph_resharing *resharing)
{
    neph_cursor at = {0};
    for (const neph_holding *holding; (holding = neph_table_next(&resharing->vault.holdings, &at));)
        for (size_t i = 0; i < holding->shares.count; i++) {
            const neph_ledger_key *key =
                neph_ledger_key_by_id(resharing->ledger, holding->version->key_ids[i]);
            if (holding->states[i].held && key && (key->version || key->name))
                return true;
        }
    return false;
}

/* Once retired, a node is a stranger. Before that, t + 1 members must have all that it knows: it
 * may be the last to hold a revocation. */
static bool has_handed_over(neph_resharing *resharing)
{
    const neph_document *head = resharing->ledger->chain.head;
    neph_erasure *erasure = &resharing->erasure;
    uint8_t digest[NEPH_HASH_SIZE];
    if (neph_ledger_digest(resharing->ledger, digest) != NEPH_OK)
        return false;
    for (const neph_peer *peer = NULL; (peer = neph_mesh_next(resharing->mesh, peer));)
        if (neph_document_node(head, peer->node) && neph_id_equal(peer->ledger, digest) &&
            erasure->successor_count < NEPH_COUNT(erasure->successors) &&
            neph_ids_find(erasure->successors, erasure->successor_count, peer->node) ==
                NEPH_NOT_LISTED)
            erasure->successors[erasure->successor_count++] = peer->node;
    return erasure->successor_count > head->body.threshold;
}

static neph_result retire(neph_resharing *resharing)
{
    neph_wire_record_t body = {
        .kind = NEPH_WIRE_RECORD_RETIRED, .sequence = 1, .node = neph_resharing_own_id(resharing)};
    NEPH_TRY(neph_mesh_declare(resharing->mesh, &body));
    neph_log(resharing->step, NEPH_LOG_INFO,
             "this node was removed and has erased its shares: it may be switched off");
    if (resharing->vault.prepared)
        neph_log(
            resharing->step, NEPH_LOG_WARNING,
            "its store still holds shares from a key generation or import that never finished, "
            "which no rule lets it erase: wipe the store");
    return NEPH_OK;
}

static void retire_if_removed(neph_resharing *resharing)
{
    const uint32_t own = neph_resharing_own_id(resharing);
    if (own == 0 || neph_document_node(resharing->ledger->chain.head, own) ||
        has_retired(resharing, own) || holds_a_key(resharing) || !has_handed_over(resharing) ||
        resharing->journal.changes.count > 0)
        return;
    const neph_result result = retire(resharing);
    if (result != NEPH_OK)
        neph_log(resharing->step, NEPH_LOG_DEBUG, "cannot retire: %s", neph_result_text(result));
}

void neph_erasure_tick(neph_resharing *resharing)
{
    neph_erasure *erasure = &resharing->erasure;
    /* One more than the write's number, so that what was read from the store is announced too. */
    if (erasure->announced_write != resharing->journal.durable + 1) {
        erasure->announced_write = resharing->journal.durable + 1;
        announce(resharing);
    }
    retire_if_removed(resharing);
    if (!neph_step_due(resharing->step, erasure->ask_ms))
        return;
    erasure->ask_ms = resharing->step->now.steady_ms + ASK_EVERY_MS;
    for (neph_peer *peer = NULL; (peer = neph_mesh_next(resharing->mesh, peer));)
        if (peer->role == NEPH_NODE && peer == neph_mesh_node(resharing->mesh, peer->node))
            ask(resharing, peer);
}

static void note_holder(neph_wire_report_t *report, uint32_t node, uint64_t age_ms)
{
    if (age_ms > report->oldest_live_ms) {
        report->oldest_live_ms = age_ms;
        report->oldest_holders_count = 0;
    }
    if (age_ms == report->oldest_live_ms)
        neph_ids_add(report->oldest_holders, &report->oldest_holders_count,
                     NEPH_COUNT(report->oldest_holders), node);
}

void neph_erasure_report(const neph_resharing *resharing, neph_wire_report_t *report)
{
    const int64_t now_ms = (int64_t)resharing->step->now.steady_ms;
    neph_cursor at = {0};
    for (const neph_holding *holding;
         (holding = neph_table_next(&resharing->vault.holdings, &at));) {
        const neph_wire_run_header_t *header = &holding->version->header;
        for (size_t i = 0; !holding->prepared && i < header->participants_count; i++)
            note_holder(report, header->participants[i], (uint64_t)(now_ms - holding->born_ms));
        size_t count;
        const neph_debt *debts = neph_debts(holding, &count);
        for (size_t i = 0; i < count; i++)
            if (!has_retired(resharing, debts[i].node))
                note_holder(report, debts[i].node, (uint64_t)(now_ms - debts[i].since_ms));
    }

    const neph_chain *chain = &resharing->ledger->chain;
    for (uint32_t node = 1; node <= chain->head->body.last_node_id; node++)
        if (!neph_document_node(chain->head, node) && neph_chain_node(chain, node) &&
            !has_retired(resharing, node))
            neph_ids_add(report->unerased, &report->unerased_count, NEPH_COUNT(report->unerased),
                         node);
}
