#include "resharing/names/promises.h"

#include <stdlib.h>

#include "protocol/mesh/link_proof.h"

/* A promise is kept until its claim is decided, and an owner can make claims that never are. */
#define MAX_PROMISES_PER_KEY 8

/* Only a dishonest node causes more. */
#define MAX_TALLIES 16384

/* A node that catches up may fetch every name that there is, and most get their vouchers soon. */
#define MAX_PROMISES_FOR_FETCHED 256

#define FIRST_REPEAT_MS 200
#define LAST_REPEAT_MS 6400

typedef struct promise {
    uint8_t hash[NEPH_HASH_SIZE];
    neph_record *record;
    neph_claim claim;
    uint64_t write;     /* that carries it */
    bool is_ready;      /* else it only echoes */
    bool is_checked;    /* against the ledger, since it was last sent */
    uint64_t send_ms;   /* when to send it next */
    uint64_t repeat_ms; /* and how long to wait then */
} promise;

static void record_free(neph_record **record)
{
    free(*record);
}

static void promise_free(void *item)
{
    promise *it = item;
    free(it->record);
    free(it);
}

void neph_promises_free(neph_promises *promises)
{
    neph_table_free(&promises->given, promise_free);
    neph_tallies_free(&promises->echoed);
    neph_tallies_free(&promises->ready);
}

/* Promises */

static neph_result read_claim(neph_claim *claim, const neph_ledger *ledger,
                              const neph_record *record)
{
    neph_wire_record_t body;
    NEPH_TRY(neph_record_body(&body, record));
    const neph_ledger_key *key = neph_ledger_key_by_id(ledger, body.key);
    *claim = neph_claim_of(record, body.key, key ? key->name : NULL);
    return NEPH_OK;
}

/* Takes the record from the caller if it succeeds. */
static neph_result keep(promise **kept, neph_promises *promises, neph_record **record)
{
    promise fresh = {.record = *record, .repeat_ms = FIRST_REPEAT_MS};
    neph_id_copy(fresh.hash, fresh.record->hash);
    NEPH_TRY(read_claim(&fresh.claim, promises->context->ledger, fresh.record));
    NEPH_TRY(neph_table_reserve(&promises->given, fresh.hash, 1));
    NEPH_REQUIRE(*kept = malloc(sizeof fresh), NEPH_ERR_MEMORY);
    fresh.write = neph_journal_note(promises->context->journal, NEPH_ROW_PROMISE, fresh.hash);
    **kept = fresh;
    *record = NULL;
    return neph_table_insert(&promises->given, *kept);
}

static void drop_tallies(neph_promises *promises, const uint8_t *hash)
{
    neph_tallies_remove(&promises->echoed, hash);
    neph_tallies_remove(&promises->ready, hash);
}

static void forget(neph_promises *promises, promise *it)
{
    neph_journal_note(promises->context->journal, NEPH_ROW_PROMISE, it->hash);
    drop_tallies(promises, it->hash);
    promise_free(neph_table_remove(&promises->given, it->hash));
}

const neph_record *neph_promises_find(const neph_promises *promises,
                                      const uint8_t hash[NEPH_HASH_SIZE])
{
    const promise *it = neph_table_find(&promises->given, hash);
    return it ? it->record : NULL;
}

neph_result neph_promises_load(neph_promises *promises, neph_span encoded)
{
    NEPH_CLEANUP(record_free) neph_record *record = NULL;
    promise *kept;
    NEPH_TRY(neph_record_parse(&record, &promises->context->ledger->chain, encoded, NULL));
    NEPH_REQUIRE(!neph_promises_find(promises, record->hash), NEPH_ERR_MALFORMED);
    return keep(&kept, promises, &record);
}

neph_result neph_promises_start(neph_promises *promises)
{
    neph_cursor at = {0};
    for (promise *it; (it = neph_table_next(&promises->given, &at));)
        NEPH_TRY(read_claim(&it->claim, promises->context->ledger, it->record));
    return NEPH_OK;
}

static neph_result check_rivals(size_t *of_its_key, const neph_promises *promises,
                                const neph_record *record, neph_error *error)
{
    neph_claim claim;
    NEPH_TRY(read_claim(&claim, promises->context->ledger, record));
    neph_cursor at = {0};
    for (const promise *it; (it = neph_table_next(&promises->given, &at));) {
        if (neph_claim_defeats(&it->claim, &claim))
            return NEPH_FAIL(error, NEPH_ERR_NAME_IN_USE,
                             "the name \"%s\" is in use: a rival claim is under way", record->name);
        *of_its_key += neph_id_equal(it->claim.key, claim.key);
    }
    return NEPH_OK;
}

neph_result neph_promises_check_unopposed(const neph_promises *promises, const neph_record *record,
                                          neph_error *error)
{
    return promises->given.count > 0 && neph_record_has_effect(record, NEPH_CLAIMS_LABELS)
               ? check_rivals(&(size_t){0}, promises, record, error)
               : NEPH_OK;
}

static neph_result check_echo(neph_promises *promises, neph_record_source source,
                              const neph_record *record, neph_error *error)
{
    const neph_resharing_context *context = promises->context;
    NEPH_TRY(neph_ledger_check_claim(context->ledger, source, record,
                                     neph_mesh_clock(context->mesh), error));
    return neph_quota_check_name(&promises->quota, context, record, error);
}

static neph_result echo(neph_promises *promises, neph_record_source source, neph_record **record,
                        neph_error *error)
{
    size_t of_its_key = 0;
    promise *kept = neph_table_find(&promises->given, (*record)->hash);
    if (kept)
        return NEPH_OK;
    NEPH_TRY(check_echo(promises, source, *record, error));
    NEPH_TRY(check_rivals(&of_its_key, promises, *record, error));
    if (of_its_key >= MAX_PROMISES_PER_KEY)
        return NEPH_FAIL(error, NEPH_ERR_BUSY, "%d names for this key are still undecided",
                         MAX_PROMISES_PER_KEY);
    NEPH_TRY(keep(&kept, promises, record));
    kept->is_checked = !neph_mesh_starting(promises->context->mesh);
    return NEPH_OK;
}

neph_result neph_promises_offer(neph_promises *promises, neph_record_source source,
                                neph_span encoded, neph_error *error)
{
    if (source == NEPH_FROM_NODE && promises->given.count >= MAX_PROMISES_FOR_FETCHED)
        return NEPH_OK;
    NEPH_CLEANUP(record_free) neph_record *record = NULL;
    NEPH_TRY(neph_record_parse(&record, &promises->context->ledger->chain, encoded, error));
    return echo(promises, source, &record, error);
}

/* Counting */

/* Under a new roster the count starts again, so every promise is repeated at once. */
static void follow_roster(neph_promises *promises)
{
    const uint8_t *roster = neph_roster_hash_or_zeros(promises->context->ledger->roster);
    neph_tallies_follow_roster(&promises->ready, roster);
    if (!neph_tallies_follow_roster(&promises->echoed, roster))
        return;
    neph_cursor at = {0};
    for (promise *it; (it = neph_table_next(&promises->given, &at));) {
        it->send_ms = 0;
        it->repeat_ms = FIRST_REPEAT_MS;
    }
}

static neph_result count(neph_promises *promises, const uint8_t *hash, uint32_t node, bool is_ready)
{
    NEPH_TRY(neph_tallies_add(&promises->echoed, MAX_TALLIES, hash, node));
    return is_ready ? neph_tallies_add(&promises->ready, MAX_TALLIES, hash, node) : NEPH_OK;
}

/* Whether more than `times` t members are counted for the claim. */
static bool exceeds(const neph_promises *promises, const neph_tallies *tallies, const uint8_t *hash,
                    size_t times)
{
    const neph_document *head = promises->context->ledger->chain.head;
    const neph_node_set nodes = neph_tallies_find(tallies, hash);
    size_t members = 0;
    for (size_t i = 0; i < nodes.count; i++)
        members += neph_document_node(head, nodes.ids[i]) != NULL;
    return members > times * head->body.threshold;
}

static bool calls_for_ready(const neph_promises *promises, const uint8_t *hash)
{
    return exceeds(promises, &promises->echoed, hash, 2) ||
           exceeds(promises, &promises->ready, hash, 1);
}

/* Whether the ledger has the claim, or can never take it. */
static bool is_decided(const neph_ledger *ledger, const neph_claim *claim)
{
    const neph_record *held = neph_table_find(&ledger->records, claim->record->subject);
    const neph_ledger_key *key = neph_ledger_key_by_id(ledger, claim->key);
    if (key && neph_ledger_key_state(key) == NEPH_WIRE_KEY_STATE_DESTROYED)
        return true;
    return held && (neph_id_equal(held->hash, claim->record->hash) ||
                    (!neph_record_beats(claim->record, held) &&
                     !neph_record_is_orphan(held, &ledger->chain)));
}

neph_result neph_promises_receive(neph_promises *promises, neph_peer *peer, const neph_frame *frame)
{
    const neph_resharing_context *context = promises->context;
    const neph_chain *chain = &context->ledger->chain;
    neph_wire_signed_t envelope;
    neph_wire_record_t body;
    NEPH_TRY(neph_record_decode(&envelope, &body, frame->body));
    if (peer->outdated || !neph_claim_needs_agreement(&body, chain->head))
        return NEPH_OK;
    NEPH_CLEANUP(record_free) neph_record *record = NULL;
    NEPH_TRY(neph_record_parse(&record, chain, frame->body, NULL));
    const neph_claim claim = neph_claim_of(record, body.key, NULL);
    if (is_decided(context->ledger, &claim)) {
        const neph_record *held = neph_table_find(&context->ledger->records, record->subject);
        if (frame->type != NEPH_WIRE_CLAIM_HELD && held && neph_id_equal(held->hash, record->hash))
            neph_mesh_send_bytes(context->mesh, peer, NEPH_WIRE_CLAIM_HELD, 0, held->encoded);
        return NEPH_OK;
    }
    follow_roster(promises);
    NEPH_TRY(count(promises, record->hash, peer->node, frame->type != NEPH_WIRE_CLAIM_ECHO));
    if (neph_promises_find(promises, record->hash))
        return NEPH_OK;
    if (!calls_for_ready(promises, record->hash))
        return echo(promises, NEPH_FROM_NODE, &record, NULL);
    promise *kept;
    NEPH_TRY(neph_record_verify(record, chain, NULL));
    return keep(&kept, promises, &record);
}

/* Sending */

/* A node that has just started may not know yet that the name is in use. */
static bool may_echo(neph_promises *promises, const promise *it)
{
    return !neph_mesh_starting(promises->context->mesh) &&
           (it->is_checked || check_echo(promises, NEPH_FROM_NODE, it->record, NULL) == NEPH_OK);
}

static void send_if_due(neph_promises *promises, promise *it)
{
    const neph_resharing_context *context = promises->context;
    if (!it->is_ready && calls_for_ready(promises, it->hash)) {
        it->is_ready = true;
        it->send_ms = 0;
        it->repeat_ms = FIRST_REPEAT_MS;
    }
    if (!neph_step_due(context->step, it->send_ms))
        return;
    it->send_ms = neph_now_ms(context) + it->repeat_ms;
    if (it->repeat_ms < LAST_REPEAT_MS)
        it->repeat_ms *= 2;
    neph_step_due(context->step, it->send_ms);
    const bool speaks = it->is_ready || may_echo(promises, it);
    it->is_checked = false;
    if (!speaks || count(promises, it->hash, neph_own_node(context), it->is_ready) != NEPH_OK)
        return;
    const neph_wire_document_t *head = &context->ledger->chain.head->body;
    for (size_t i = 0; i < head->nodes_count; i++)
        neph_mesh_send_bytes(context->mesh, neph_mesh_node(context->mesh, head->nodes[i].id),
                             it->is_ready ? NEPH_WIRE_CLAIM_READY : NEPH_WIRE_CLAIM_ECHO, 0,
                             it->record->encoded);
}

/* Returns whether the promise has served its purpose. */
static bool advance(neph_promises *promises, promise *it)
{
    const neph_resharing_context *context = promises->context;
    if (is_decided(context->ledger, &it->claim) ||
        (neph_now_ms(context) >= it->send_ms &&
         neph_record_is_orphan(it->record, &context->ledger->chain)))
        return true;
    if (it->write > context->journal->durable)
        return false;
    /* Twice, since this node's own ECHO may be the one that makes it ready. */
    send_if_due(promises, it);
    send_if_due(promises, it);
    if (!exceeds(promises, &promises->ready, it->hash, 2))
        return false;
    drop_tallies(promises, it->hash);
    return neph_mesh_add_agreed(context->mesh, it->record->encoded) == NEPH_OK;
}

void neph_promises_tick(neph_promises *promises)
{
    if (promises->given.count == 0)
        return;
    follow_roster(promises);
    for (promise *it = neph_table_after(&promises->given, NULL), *next; it; it = next) {
        next = neph_table_after(&promises->given, it->hash);
        if (advance(promises, it))
            forget(promises, it);
    }
}
