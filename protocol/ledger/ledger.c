/* Additions to the ledger. Each does all that can fail first, and only then changes anything. */
#include "protocol/ledger/ledger.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/ledger/authority/survivors.h"
#include "protocol/ledger/ledger_names.h"

#define NOTIFY(ledger, event, ...)                                           \
    do {                                                                     \
        for (size_t at = 0; at < (ledger)->observer_count; at++) {           \
            const neph_ledger_observer *observer = &(ledger)->observers[at]; \
            if (observer->event)                                             \
                observer->event(observer->context, __VA_ARGS__);             \
        }                                                                    \
    } while (0)

void neph_ledger_observe(neph_ledger *ledger, const neph_ledger_observer *observer)
{
    /* To go on without an observer could mean that a share is never stored, or never erased. */
    if (ledger->observer_count == NEPH_COUNT(ledger->observers))
        __builtin_trap();
    ledger->observers[ledger->observer_count++] = *observer;
}

static void release_version(void *version)
{
    neph_version_free(version);
}

void neph_ledger_free(neph_ledger *ledger)
{
    neph_table_free(&ledger->labels, NULL);
    neph_table_free(&ledger->records, free);
    neph_table_free(&ledger->versions, release_version);
    neph_table_free(&ledger->keys, free);
    neph_roster_free(ledger->roster);
    neph_chain_free(&ledger->chain);
    *ledger = (neph_ledger){0};
}

/* Finds or makes a key's entry. An empty entry changes no answer, so a failed addition may leave
 * one behind. */
static neph_result key_entry(neph_ledger *ledger, const uint8_t *id, neph_ledger_key **key)
{
    *key = neph_ledger_key_by_id(ledger, id);
    if (*key)
        return NEPH_OK;
    neph_ledger_key *fresh = calloc(1, sizeof *fresh);
    NEPH_REQUIRE(fresh, NEPH_ERR_MEMORY);
    neph_id_copy(fresh->id, id);
    if (neph_table_insert(&ledger->keys, fresh) != NEPH_OK) {
        free(fresh);
        return NEPH_ERR_MEMORY;
    }
    *key = fresh;
    return NEPH_OK;
}

static bool is_destroyed(const neph_ledger_key *key)
{
    return key && neph_ledger_key_state(key) == NEPH_WIRE_KEY_STATE_DESTROYED;
}

/* The roster */

static void announce_roster(neph_ledger *ledger, neph_roster *previous)
{
    NOTIFY(ledger, roster_changed, previous);
    neph_roster_free(previous);
}

/* By its hash, since a peer can encode one roster in many ways. */
static bool is_same_roster(const neph_roster *held, neph_span encoded)
{
    neph_wire_commit_certificate_t offered;
    return held && neph_wire_decode(NEPH_WIRE(commit_certificate, &offered), encoded) == NEPH_OK &&
           neph_id_equal(offered.hash, held->version->hash);
}

static neph_result add_roster(neph_ledger *ledger, neph_span encoded, bool trusted,
                              const neph_roster **added)
{
    neph_roster *previous = ledger->roster, *higher;
    if (added)
        *added = NULL;
    NEPH_TRY(neph_roster_read_higher(&higher, previous, &ledger->chain, encoded, trusted));
    if (!higher)
        return is_same_roster(previous, encoded) ? NEPH_OK : NEPH_ERR_SUPERSEDED;
    ledger->roster = higher;
    announce_roster(ledger, previous);
    if (added)
        *added = higher;
    return NEPH_OK;
}

neph_result neph_ledger_add_roster(neph_ledger *ledger, neph_span encoded,
                                   const neph_roster **added)
{
    return add_roster(ledger, encoded, false, added);
}

neph_result neph_ledger_restore_roster(neph_ledger *ledger, neph_span encoded,
                                       const neph_roster **added)
{
    return add_roster(ledger, encoded, true, added);
}

/* Versions */

/* Nobody holds a version without knowing a roster at least as new as the one that it rests on. */
static neph_result add_roster_of(neph_ledger *ledger, const neph_version *version)
{
    if (version->roster.size == 0)
        return NEPH_OK;
    const neph_result result = add_roster(ledger, neph_buffer_span(&version->roster), true, NULL);
    return result == NEPH_ERR_SUPERSEDED ? NEPH_OK : result;
}

/* Returns the version that the key left, if that is now current for no key. */
static neph_version *move_key(neph_ledger *ledger, neph_ledger_key *key, neph_version *to,
                              uint32_t index)
{
    neph_version *from = key->version;
    const uint32_t from_index = key->index;
    ledger->has_census &= from && to;
    key->version = to;
    key->index = index;
    if (to) {
        to->current_for++;
        ledger->live_keys++;
    }
    if (from) {
        from->current_for--;
        ledger->live_keys--;
    }
    NOTIFY(ledger, key_moved, key, from, from_index);
    return from && from->current_for == 0 ? from : NULL;
}

static void drop_version(neph_ledger *ledger, neph_version *version)
{
    if (!version)
        return;
    neph_table_remove(&ledger->versions, version->hash);
    ledger->summed[version->hash[0]] = false;
    NOTIFY(ledger, version_dropped, version);
    neph_version_free(version);
}

static bool would_move(const neph_ledger_key *key, const neph_version *version)
{
    if (!key || !key->version)
        return !is_destroyed(key);
    return neph_version_compare(version, key->version) > 0;
}

static neph_result admit_version(neph_ledger *ledger, neph_version *version,
                                 const neph_wire_commit_certificate_t *certificate, bool trusted)
{
    const uint32_t count = version->header.count;
    NEPH_REQUIRE(neph_id_equal(version->hash, certificate->hash) &&
                     !neph_version_is_of_cluster_key(version),
                 NEPH_ERR_RUN);
    bool wanted = false;
    for (uint32_t i = 0; i < count && !wanted; i++)
        wanted = would_move(neph_ledger_key_by_id(ledger, version->key_ids[i]), version);
    NEPH_REQUIRE(wanted, NEPH_ERR_SUPERSEDED);
    NEPH_TRY(trusted ? neph_buffer_append(&version->signatures, certificate->signatures)
                     : neph_version_certify(version, certificate->signatures, &ledger->chain,
                                            ledger->roster));
    NEPH_TRY(add_roster_of(ledger, version));

    neph_ledger_key *keys[NEPH_MAX_RUN_KEYS];
    for (uint32_t i = 0; i < count; i++)
        NEPH_TRY(key_entry(ledger, version->key_ids[i], &keys[i]));
    NEPH_TRY(neph_table_insert(&ledger->versions, version));
    ledger->summed[version->hash[0]] = false;

    neph_version *left[NEPH_MAX_RUN_KEYS];
    NOTIFY(ledger, version_added, version);
    for (uint32_t i = 0; i < count; i++)
        left[i] = would_move(keys[i], version) ? move_key(ledger, keys[i], version, i) : NULL;
    NOTIFY(ledger, version_settled, version);
    for (uint32_t i = 0; i < count; i++)
        drop_version(ledger, left[i]);
    return NEPH_OK;
}

static neph_result add_version(neph_ledger *ledger,
                               const neph_wire_commit_certificate_t *certificate, bool trusted,
                               const neph_version **added)
{
    neph_version *version;
    if (added)
        *added = NULL;
    if (neph_table_find(&ledger->versions, certificate->hash))
        return NEPH_OK;
    NEPH_TRY(neph_version_make(&version, &ledger->chain, certificate));
    const neph_result result = admit_version(ledger, version, certificate, trusted);
    if (result != NEPH_OK)
        neph_version_free(version);
    else if (added)
        *added = version;
    return result;
}

neph_result neph_ledger_add_version(neph_ledger *ledger,
                                    const neph_wire_commit_certificate_t *certificate,
                                    const neph_version **added)
{
    return add_version(ledger, certificate, false, added);
}

neph_result neph_ledger_load_version(neph_ledger *ledger,
                                     const neph_wire_commit_certificate_t *certificate,
                                     const neph_version **added)
{
    return add_version(ledger, certificate, true, added);
}

neph_result neph_ledger_commit_version(neph_ledger *ledger, const neph_version *prepared,
                                       neph_span votes, const neph_version **added)
{
    neph_wire_commit_certificate_t certificate = {.signatures = votes};
    neph_id_copy(certificate.hash, prepared->hash);
    neph_version *version;
    *added = NULL;
    NEPH_TRY(neph_version_copy(&version, prepared));
    const neph_result result = admit_version(ledger, version, &certificate, true);
    if (result == NEPH_OK)
        *added = version;
    else
        neph_version_free(version);
    return result;
}

void neph_ledger_add_holder(neph_ledger *ledger, uint32_t node, neph_span hashes)
{
    for (size_t i = 0; i < hashes.size / NEPH_HASH_SIZE; i++) {
        neph_version *version =
            neph_table_find(&ledger->versions, neph_span_item(hashes, i, NEPH_HASH_SIZE).data);
        if (version)
            neph_version_add_holder(version, node);
    }
}

/* Records */

/* Here and below, `key` is NULL for a record about no key. */
static void set_shortcut(neph_ledger *ledger, neph_ledger_key *key, const neph_record *record,
                         bool held)
{
    const neph_record *value = held ? record : NULL;
    if (neph_record_has_effect(record, NEPH_SETS_SCHEDULE))
        *(key ? &key->schedule : &ledger->schedule) = value;
    if (key && neph_record_has_effect(record, NEPH_SETS_STATE))
        key->state = value;
    if (key && neph_record_has_effect(record, NEPH_SETS_APPROVERS))
        key->approvers = value;
    if (neph_record_has_effect(record, NEPH_LISTS_SURVIVORS))
        ledger->chain.records = &ledger->records;
    if (key && neph_record_has_effect(record, NEPH_SETS_OWNER_STATE))
        key->owner_state = value;
    if (!key || !neph_record_has_effect(record, NEPH_CLAIMS_LABELS))
        return;
    neph_names_release(ledger, key);
    *(neph_record_has_effect(record, NEPH_NAMES_KEY)     ? &key->name
      : neph_record_has_effect(record, NEPH_RENAMES_KEY) ? &key->rename
                                                         : &key->owner_rename) = value;
    neph_names_claim(ledger, key);
}

/* The list that a record is in, or NULL. */
static neph_record **list_of(neph_ledger *ledger, neph_ledger_key *key, const neph_record *record)
{
    if (key)
        return &key->records;
    if (!record->allowed)
        return NULL;
    if (neph_record_has_effect(record, NEPH_GRANTS_PREFIX))
        return &ledger->prefix_grants;
    return record->is_successor ? &ledger->successors : NULL;
}

static bool is_current_trip(const neph_ledger_key *key, const neph_record *record)
{
    return neph_record_has_effect(record, NEPH_COUNTS_AS_TRIP) &&
           record->sequence == neph_ledger_trip_sequence(key);
}

/* An attacker may have an old link key of every node, but at most t of any one roster. */
static void count_trips(const neph_ledger *ledger, neph_ledger_key *key)
{
    key->tripped = false;
    for (const neph_record *first = key->records; first && !key->tripped; first = first->next) {
        if (!is_current_trip(key, first))
            continue;
        size_t trips = 0;
        for (const neph_record *other = first; other; other = other->next)
            trips += is_current_trip(key, other) &&
                     neph_id_equal(other->details->roster.hash, first->details->roster.hash);
        const neph_document *document =
            first->details->roster.document ? first->details->roster.document : ledger->chain.head;
        key->tripped = trips > document->body.threshold;
    }
}

static size_t x509_bytes_of(const neph_record *record)
{
    return record->is_abridged ? 0 : record->x509_size;
}

static void detach(neph_ledger *ledger, neph_ledger_key *key, neph_record *record)
{
    neph_table_remove(&ledger->records, record->subject);
    ledger->has_census = false;
    ledger->x509_bytes -= x509_bytes_of(record);
    set_shortcut(ledger, key, record, false);
    ledger->summed[record->subject[0]] = false;
    neph_record **link = list_of(ledger, key, record);
    while (link && *link != record)
        link = &(*link)->next;
    if (link)
        *link = record->next;
    if (key && neph_record_has_effect(record, NEPH_COUNTS_AS_TRIP | NEPH_SETS_STATE))
        count_trips(ledger, key);
}

static void attach(neph_ledger *ledger, neph_ledger_key *key, neph_record *record)
{
    const neph_result reserved = neph_table_insert(&ledger->records, record);
    (void)reserved;
    if (record->sequence > ledger->highest_sequence)
        ledger->highest_sequence = record->sequence;
    ledger->has_census = false;
    ledger->x509_bytes += x509_bytes_of(record);
    set_shortcut(ledger, key, record, true);
    ledger->summed[record->subject[0]] = false;
    neph_record **list = list_of(ledger, key, record);
    if (list) {
        record->next = *list;
        *list = record;
    }
    if (key && neph_record_has_effect(record, NEPH_COUNTS_AS_TRIP | NEPH_SETS_STATE))
        count_trips(ledger, key);
}

static void drop_record(neph_ledger *ledger, neph_ledger_key *key, neph_record *record)
{
    detach(ledger, key, record);
    NOTIFY(ledger, record_dropped, record);
    free(record);
}

void neph_ledger_abridge(neph_ledger *ledger, const uint8_t subject[NEPH_HASH_SIZE])
{
    neph_record *whole = neph_table_find(&ledger->records, subject), *abridged;
    neph_wire_record_t body;
    if (!whole || whole->kind != NEPH_WIRE_RECORD_X509 || x509_bytes_of(whole) == 0 ||
        neph_record_body(&body, whole) != NEPH_OK ||
        neph_record_abridge(&abridged, whole, &ledger->chain) != NEPH_OK)
        return;
    neph_ledger_key *key = neph_ledger_key_by_id(ledger, body.key);
    detach(ledger, key, whole);
    attach(ledger, key, abridged);
    free(whole);
}

static void forget_destroyed_key(neph_ledger *ledger, neph_ledger_key *key)
{
    for (neph_record *record = key->records, *next; record; record = next) {
        next = record->next;
        if (record != key->state)
            drop_record(ledger, key, record);
    }
    if (key->version)
        drop_version(ledger, move_key(ledger, key, NULL, 0));
}

/* A tombstone is the record that destroys a key. */
static bool is_tombstone(const neph_record *record)
{
    return record->state == NEPH_WIRE_KEY_STATE_DESTROYED;
}

/* With `of_nodes_only`, what administrators and owners signed is known to stand. */
static void drop_unauthorized_records(neph_ledger *ledger, bool of_nodes_only)
{
    for (size_t bucket = 0; bucket < NEPH_TABLE_BUCKETS; bucket++) {
        const neph_bucket *records = &ledger->records.buckets[bucket];
        for (uint32_t i = records->count; i-- > 0;) {
            neph_record *record = records->items[i];
            neph_wire_record_t body;
            if (of_nodes_only &&
                neph_record_kind_of(record->kind)->signer == NEPH_BY_ADMINISTRATORS)
                continue;
            if (!neph_record_stays(record, &ledger->chain) &&
                neph_record_body(&body, record) == NEPH_OK)
                drop_record(ledger, neph_ledger_key_by_id(ledger, body.key), record);
        }
    }
    neph_cursor at = {0};
    for (neph_ledger_key *key; (key = neph_table_next(&ledger->keys, &at));)
        count_trips(ledger, key);
    ledger->has_census = false;
}

static bool is_last_page(const neph_ledger *ledger, const neph_record *record)
{
    const neph_document *owner = neph_record_has_effect(record, NEPH_LISTS_SURVIVORS)
                                     ? neph_survivors_owner(record, &ledger->chain)
                                     : NULL;
    return owner && neph_survivors_are_known(owner, &ledger->chain);
}

/* `clock_ms` is NULL for a record that is loaded, whose signatures were checked before. */
static neph_result check_authority(const neph_ledger *ledger, const neph_record *record,
                                   const uint64_t *clock_ms, neph_error *error)
{
    if (!clock_ms)
        return neph_record_stays(record, &ledger->chain) ? NEPH_OK : NEPH_ERR_SUPERSEDED;
    if (record->sequence > *clock_ms && record->sequence - *clock_ms > NEPH_SKEW_MS)
        return NEPH_FAIL(error, NEPH_ERR_NUMBER,
                         "the record is dated more than %d minutes ahead: check the clocks",
                         NEPH_SKEW_MS / 60000);
    return neph_record_verify(record, &ledger->chain, error);
}

/* Made before any other check, since their refusals would tell an owner about others' keys. */
static neph_result check_owner_first(const neph_ledger *ledger, const neph_record *record,
                                     const neph_ledger_key *key, neph_error *error)
{
    NEPH_TRY(neph_ledger_check_owner(ledger, record, error));
    /* To bring keys back would take an owner past its quota. */
    if (!record->deleted && neph_ledger_key_is_deleted(key))
        return NEPH_FAIL(error, NEPH_ERR_DENIED, "this owner has no such key");
    return NEPH_OK;
}

/* The date of a first name is shown as that of the key's making. */
static neph_result check_owners_date(const neph_record *record, uint64_t clock_ms,
                                     neph_error *error)
{
    if (record->sequence + NEPH_SKEW_MS >= clock_ms)
        return NEPH_OK;
    return NEPH_FAIL(error, NEPH_ERR_NUMBER,
                     "the record is dated more than %d minutes back: check the clocks",
                     NEPH_SKEW_MS / 60000);
}

static neph_result check_not_superseded(const neph_ledger *ledger, const neph_record *record,
                                        const neph_ledger_key *key)
{
    const neph_record *rival = neph_table_find(&ledger->records, record->subject);
    NEPH_REQUIRE(!is_destroyed(key) || is_tombstone(record), NEPH_ERR_DESTROYED);
    NEPH_REQUIRE(!rival || neph_record_beats(record, rival) || neph_names_is_orphan(ledger, rival),
                 NEPH_ERR_SUPERSEDED);
    return NEPH_OK;
}

neph_result neph_ledger_check_claim(neph_ledger *ledger, neph_record_source source,
                                    const neph_record *record, uint64_t clock_ms, neph_error *error)
{
    neph_wire_record_t body;
    NEPH_TRY(neph_record_body(&body, record));
    neph_ledger_key *key = neph_ledger_key_by_id(ledger, body.key);
    if (record->by_owner)
        NEPH_TRY(check_owner_first(ledger, record, key, error));
    if (record->by_owner && source == NEPH_FROM_ANYBODY)
        NEPH_TRY(check_owners_date(record, clock_ms, error));
    NEPH_TRY(check_not_superseded(ledger, record, key));
    NEPH_TRY(check_authority(ledger, record, &clock_ms, error));
    NEPH_TRY(key_entry(ledger, body.key, &key));
    return neph_names_check_free(ledger, key, record, error);
}

/* This node cannot tell which of two first names the others heard first, and the wrong one could
 * put the key under a granted prefix. So until administrators rename the key, no prefix covers it.
 * Where a change takes several administrators, the nodes agree on first names instead. */
static void note_dispute(neph_ledger *ledger, const neph_record *record, const neph_record *held)
{
    neph_wire_record_t body;
    if (neph_record_has_effect(record, NEPH_NAMES_KEY) && !record->by_owner &&
        (strcmp(record->home, held->home) != 0 || strcmp(record->name, held->name) != 0) &&
        neph_record_verify(record, &ledger->chain, NULL) == NEPH_OK &&
        neph_record_body(&body, record) == NEPH_OK)
        neph_ledger_key_by_id(ledger, body.key)->disputed = true;
}

/* Whoever hears of an order late takes it from t + 1 nodes, of which an honest one had it in time.
 * One node is enough for what restricts a key, as a node must never sign for lack of that. */
static neph_result check_order_life(const neph_ledger *ledger, const neph_record *record,
                                    neph_record_source source, neph_error *error)
{
    const bool restricts = neph_record_is_final(record) || record->details->limit.count > 0 ||
                           record->details->approvals > 0;
    if (source == NEPH_FROM_ENOUGH_NODES || (source == NEPH_FROM_NODE && restricts) ||
        !neph_record_is_expired_order(record, &ledger->chain, ledger->now_ms))
        return NEPH_OK;
    return NEPH_FAIL(error, NEPH_ERR_DENIED,
                     "the order has expired, as it is over %d days old: write it again",
                     NEPH_ORDER_LIFE_DAYS);
}

static neph_result admit_record(neph_ledger *ledger, neph_record *record, neph_record *rival,
                                neph_record_source source, const uint64_t *clock_ms,
                                neph_error *error)
{
    neph_wire_record_t body;
    NEPH_TRY(neph_record_body(&body, record));
    neph_ledger_key *key = NULL;
    const neph_ledger_key *known = neph_ledger_key_by_id(ledger, body.key);
    if (record->by_owner && source == NEPH_FROM_ANYBODY && clock_ms) {
        NEPH_TRY(check_owner_first(ledger, record, known, error));
        NEPH_TRY(check_owners_date(record, *clock_ms, error));
    }
    NEPH_TRY(check_not_superseded(ledger, record, known));
    const bool needs_agreement = neph_claim_needs_agreement(&body, ledger->chain.head);
    if (needs_agreement && source == NEPH_FROM_NODE &&
        neph_record_is_authorized(record, &ledger->chain))
        return NEPH_FAIL(error, NEPH_ERR_DENIED, "too few nodes have vouched for this key's name");
    NEPH_TRY(check_authority(ledger, record, clock_ms, error));
    NEPH_TRY(check_order_life(ledger, record, source, error));
    if (record->by_owner && source == NEPH_FROM_NODE)
        NEPH_TRY(neph_ledger_check_owner(ledger, record, error));
    NEPH_TRY(neph_table_reserve(&ledger->records, record->subject, 1));
    if (!neph_id_is_zero(body.key))
        NEPH_TRY(key_entry(ledger, body.key, &key));
    if (key && neph_record_has_effect(record, NEPH_CLAIMS_LABELS))
        NEPH_TRY(neph_names_admit(ledger, key, record, source, needs_agreement,
                                  clock_ms ? *clock_ms : 0, error));

    if (rival)
        detach(ledger, key, rival);
    attach(ledger, key, record);
    NOTIFY(ledger, record_added, record);
    free(rival);
    if (key && is_tombstone(record))
        forget_destroyed_key(ledger, key);
    if (is_last_page(ledger, record))
        drop_unauthorized_records(ledger, false);
    return NEPH_OK;
}

/* A record's hash does not cover its signatures, so those are checked again. */
static bool restore_chain(neph_ledger *ledger, neph_record *whole, neph_record *abridged)
{
    neph_wire_record_t body;
    if (!ledger->restores_chains || !abridged->is_abridged ||
        neph_record_verify(whole, &ledger->chain, NULL) != NEPH_OK ||
        neph_record_body(&body, whole) != NEPH_OK)
        return false;
    neph_ledger_key *key = neph_ledger_key_by_id(ledger, body.key);
    detach(ledger, key, abridged);
    attach(ledger, key, whole);
    NOTIFY(ledger, record_added, whole);
    free(abridged);
    return true;
}

static neph_result add_record(neph_ledger *ledger, neph_record_source source, neph_span encoded,
                              const uint64_t *clock_ms, const neph_record **added,
                              neph_error *error)
{
    neph_record *record;
    if (added)
        *added = NULL;
    NEPH_TRY(neph_record_parse(&record, &ledger->chain, encoded, error));
    neph_record *rival = neph_table_find(&ledger->records, record->subject);
    if (rival && neph_id_equal(rival->hash, record->hash)) {
        if (!restore_chain(ledger, record, rival))
            free(record);
        return NEPH_OK;
    }
    neph_error cause = {""};
    const neph_result result = admit_record(ledger, record, rival, source, clock_ms, &cause);
    if (result == NEPH_ERR_SUPERSEDED && rival && source == NEPH_FROM_NODE &&
        ledger->chain.head->body.approvals == 1)
        note_dispute(ledger, record, rival);
    if (added)
        *added = result == NEPH_OK ? record : result == NEPH_ERR_SUPERSEDED ? rival : NULL;
    if (result == NEPH_OK)
        return NEPH_OK;
    free(record);
    return NEPH_FAIL(error, result, "%s", cause.text[0] ? cause.text : neph_result_text(result));
}

neph_result neph_ledger_add_record(neph_ledger *ledger, neph_span encoded, uint64_t clock_ms,
                                   const neph_record **added, neph_error *error)
{
    return add_record(ledger, NEPH_FROM_ANYBODY, encoded, &clock_ms, added, error);
}

neph_result neph_ledger_add_record_from(neph_ledger *ledger, neph_record_source source,
                                        neph_span encoded, uint64_t clock_ms,
                                        const neph_record **added, neph_error *error)
{
    return add_record(ledger, source, encoded, &clock_ms, added, error);
}

neph_result neph_ledger_load_record(neph_ledger *ledger, neph_span encoded)
{
    return add_record(ledger, NEPH_FROM_ENOUGH_NODES, encoded, NULL, NULL, NULL);
}

/* Documents */

/* Whether `later` follows `earlier` in one line, on which no document removes an administrator or
 * changes the approvals. Then no record of theirs need be judged again, which takes a large ledger
 * long enough to stall signing. */
static bool keeps_administration(const neph_document *later, const neph_document *earlier)
{
    for (; later != earlier; later = later->predecessors[0])
        if (later->predecessor_count != 1 || neph_records_touched_by(later) ||
            later->body.approvals != later->predecessors[0]->body.approvals)
            return false;
    return true;
}

/* Follows up the documents that the chain has gained since it had `count` and `head`. If that fails
 * they are taken out again, as a new pin must never count beside an old roster. */
static neph_result follow_documents(neph_ledger *ledger, size_t count, const neph_document *head)
{
    neph_chain *chain = &ledger->chain;
    neph_roster *previous = ledger->roster, *higher = NULL;
    const neph_result result =
        chain->head != head ? neph_roster_read_carried(&higher, previous, chain) : NEPH_OK;
    if (result != NEPH_OK) {
        neph_chain_roll_back(chain, count, head);
        return result;
    }
    if (higher || !neph_roster_is_in_force(previous, chain))
        ledger->roster = higher;
    for (size_t i = count; i < chain->count; i++)
        NOTIFY(ledger, document_added, chain->documents[i]);
    if (ledger->roster != previous)
        announce_roster(ledger, previous);
    if (chain->head != head) {
        drop_unauthorized_records(ledger, keeps_administration(chain->head, head));
        /* The new head may list records from 0.1, which then join the summary. */
        memset(ledger->summed, 0, sizeof ledger->summed);
    }
    return NEPH_OK;
}

neph_result neph_ledger_add_document(neph_ledger *ledger, neph_span encoded,
                                     const neph_document **added, neph_error *error)
{
    const size_t count = ledger->chain.count;
    const neph_document *head = ledger->chain.head, *document;
    if (added)
        *added = NULL;
    NEPH_TRY(neph_chain_add(&ledger->chain, encoded, &document, error));
    const neph_result result = follow_documents(ledger, count, head);
    if (result != NEPH_OK)
        return NEPH_FAIL(error, result, "%s", neph_result_text(result));
    if (added)
        *added = document;
    return NEPH_OK;
}

neph_result neph_ledger_read_documents(neph_ledger *ledger, neph_span bytes, neph_error *error)
{
    const size_t count = ledger->chain.count;
    const neph_document *head = ledger->chain.head;
    const neph_result read = neph_chain_read(&ledger->chain, bytes, error);
    const neph_result followed = follow_documents(ledger, count, head);
    return followed == NEPH_OK ? read
                               : NEPH_FAIL(error, followed, "%s", neph_result_text(followed));
}
