#include "admin/query.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/ledger/authority/survivors.h"
#include "protocol/ledger/endorsement.h"
#include "protocol/mesh/mesh.h"
#include "protocol/mesh/vouchers.h"

#define ASK_AGAIN_MS 50

/* Buckets that one node is asked for at once, so that its answers never fill the link. */
#define MAX_FETCHES 8
#define SUBJECTS_IN_FETCH 512
#define MAX_PASSES 4

/* Whether a party is up and has not been asked yet on this connection. */
static bool is_due(bool *asked, const neph_party *party)
{
    const bool due = party->connection.state == NEPH_UP && !asked[party->index];
    asked[party->index] = party->connection.state == NEPH_UP;
    return due;
}

static void take_report(neph_party *party, const neph_frame *frame)
{
    if (frame->type == NEPH_WIRE_REFUSAL) {
        neph_wire_refusal_t refusal;
        const neph_result result = neph_refusal_read(&refusal, frame);
        neph_connection_drop(&party->connection, result, refusal.text);
    } else if (frame->type == NEPH_WIRE_REPORT &&
               neph_wire_decode(NEPH_WIRE(report, &party->report), frame->body) == NEPH_OK) {
        party->has_report = true;
    } else {
        neph_connection_drop(&party->connection, NEPH_ERR_MALFORMED, NULL);
    }
}

neph_result neph_session_gather_reports(neph_session *session, neph_error *error)
{
    (void)error;
    const uint64_t deadline = neph_session_deadline(session);
    const uint64_t tag = neph_session_tags(session, 1);
    NEPH_TRY(neph_session_dial(session));
    const uint64_t until = neph_sooner(deadline, neph_steady_ms() + NEPH_QUIET_MS);
    for (size_t i = 0; i < session->party_count; i++)
        session->parties[i]->has_report = false;
    for (bool asked[NEPH_MAX_PARTIES] = {0};;) {
        bool waiting = session->listed != session->ledger.chain.head;
        for (size_t i = 0; i < session->party_count; i++) {
            neph_party *party = session->parties[i];
            if (party->has_report || !neph_session_is_member(session, party))
                continue;
            if (is_due(asked, party))
                neph_party_send(party, NEPH_WIRE_ASK_REPORT, tag, NEPH_NO_BODY);
            waiting = waiting || party->connection.state != NEPH_DOWN;
        }
        neph_frame frame;
        neph_party *party = waiting ? neph_session_await(session, until, &frame) : NULL;
        if (!party)
            return NEPH_OK;
        if (frame.tag == tag)
            take_report(party, &frame);
    }
}

static bool is_member_node(const neph_session *session, const neph_party *party)
{
    return party->node && neph_session_is_member(session, party);
}

static neph_result too_few_answered(const neph_session *session, const bool *answered,
                                    neph_error *error)
{
    neph_node_set silent = {0};
    for (size_t i = 0; i < session->party_count; i++)
        if (is_member_node(session, session->parties[i]) && !answered[i])
            neph_nodes_add(&silent, session->parties[i]->node);
    char ids[NEPH_NODES_TEXT];
    return NEPH_FAIL(error, NEPH_ERR_QUORUM,
                     "too few nodes answered: node%s %s did not; \"nephele status\" shows why",
                     silent.count == 1 ? "" : "s", neph_nodes_text(ids, &silent));
}

/* A record that the ledger refuses, but that some caller wants to hear of. */
typedef struct refused_record {
    uint8_t hash[NEPH_HASH_SIZE];
    neph_node_set holders;
    size_t size;
    uint8_t encoded[];
} refused_record;

/* A reading of some buckets, or of `first.subjects` in pieces. Records come from n - t nodes, and
 * the whole ledger from all. */
typedef struct reading {
    neph_session *session;
    neph_wire_fetch_t first;
    uint32_t count;
    bool (*is_wanted)(const neph_record *refused, const neph_chain *chain); /* may be NULL */
    neph_table wanted;                                                      /* refused_record */

    bool lost_vouchers; /* a new roster came while some record lacked them */
    uint64_t first_tag;
    uint32_t asked[NEPH_MAX_PARTIES], answered[NEPH_MAX_PARTIES]; /* buckets */
} reading;

static void reading_free(reading *r)
{
    neph_table_free(&r->wanted, free);
}

static neph_result note_refused(reading *r, uint32_t sender, neph_span encoded)
{
    const neph_chain *chain = &r->session->ledger.chain;
    neph_record *record;
    if (neph_record_parse(&record, chain, encoded, NULL) != NEPH_OK)
        return NEPH_OK;
    uint8_t hash[NEPH_HASH_SIZE];
    neph_id_copy(hash, record->hash);
    refused_record *known = neph_table_find(&r->wanted, hash);
    const bool counts = known || r->is_wanted(record, chain);
    free(record);
    if (!counts)
        return NEPH_OK;
    if (!known) {
        NEPH_TRY(neph_table_reserve(&r->wanted, hash, 1));
        NEPH_REQUIRE(known = calloc(1, sizeof *known + encoded.size), NEPH_ERR_MEMORY);
        neph_id_copy(known->hash, hash);
        memcpy(known->encoded, encoded.data, known->size = encoded.size);
        NEPH_TRY(neph_table_insert(&r->wanted, known));
    }
    neph_nodes_add(&known->holders, sender);
    return NEPH_OK;
}

/* An item that is superseded or lacks its signatures is skipped. Sequences are not held to this
 * machine's clock: the nodes have checked them against theirs, which may be better. */
static neph_result take_item(reading *r, neph_vouchers *vouchers, const neph_party *party,
                             const neph_frame *frame)
{
    neph_ledger *ledger = &r->session->ledger;
    neph_result result = NEPH_OK;
    neph_wire_commit_certificate_t certificate;
    const neph_record *added;
    r->lost_vouchers |=
        neph_tallies_count(&vouchers->pending) > 0 &&
        !neph_id_equal(vouchers->pending.roster, neph_roster_hash_or_zeros(ledger->roster));
    if (frame->type == NEPH_WIRE_RECORD && party->node)
        result = neph_vouchers_add_record(vouchers, ledger, party->node, frame->body,
                                          UINT64_MAX / 2, &added, NULL);
    else if (frame->type == NEPH_WIRE_CERTIFICATE &&
             neph_wire_decode(NEPH_WIRE(commit_certificate, &certificate), frame->body) == NEPH_OK)
        result = neph_ledger_add_version(ledger, &certificate, NULL);
    NEPH_REQUIRE(result != NEPH_ERR_MEMORY, result);
    return result != NEPH_OK && frame->type == NEPH_WIRE_RECORD && r->is_wanted &&
                   is_member_node(r->session, party)
               ? note_refused(r, party->node, frame->body)
               : NEPH_OK;
}

static void fetch(const reading *r, neph_party *party, uint32_t index, neph_span after)
{
    neph_wire_fetch_t part = r->first;
    NEPH_SCOPED_BUFFER(held);
    part.after = after;
    if (part.subjects.size > 0) {
        const size_t most = SUBJECTS_IN_FETCH * NEPH_HASH_SIZE;
        const size_t left = part.subjects.size - index * most;
        part.subjects = NEPH_SPAN(part.subjects.data + index * most, left < most ? left : most);
    } else {
        part.bucket += index;
        if (neph_ledger_held(&held, &r->session->ledger, &part) == NEPH_OK)
            part.held = neph_buffer_span(&held);
    }
    neph_party_send(party, NEPH_WIRE_FETCH, r->first_tag + index, NEPH_WIRE(fetch, &part));
}

/* A node that comes up again starts over. */
static void ask_for_more(reading *r, neph_party *party)
{
    uint32_t *asked = &r->asked[party->index], *answered = &r->answered[party->index];
    if (party->connection.state != NEPH_UP && *answered < r->count)
        *asked = *answered = 0;
    while (party->connection.state == NEPH_UP && *asked < r->count &&
           *asked - *answered < MAX_FETCHES)
        fetch(r, party, (*asked)++, NEPH_NO_BYTES);
}

/* While a record lacks vouchers, the other nodes that are up are heard too. */
static neph_result read_buckets(reading *r, neph_error *error)
{
    neph_session *session = r->session;
    r->lost_vouchers = false;
    r->first_tag = neph_session_tags(session, r->count);
    memset(r->asked, 0, sizeof r->asked);
    memset(r->answered, 0, sizeof r->answered);
    const neph_document *head = session->ledger.chain.head;
    const size_t needed =
        r->first.records_only ? neph_receipts_needed(head) : head->body.nodes_count;
    bool done[NEPH_MAX_PARTIES] = {0};
    uint64_t deadline = neph_session_deadline(session);
    NEPH_CLEANUP(neph_vouchers_free) neph_vouchers vouchers = {0};
    for (size_t complete = 0, all_buckets = 0;
         complete < needed || (neph_tallies_count(&vouchers.pending) > 0 &&
                               complete < neph_session_nodes_up(session).count);) {
        for (size_t i = 0; i < session->party_count; i++)
            if (is_member_node(session, session->parties[i]))
                ask_for_more(r, session->parties[i]);
        neph_frame frame;
        neph_party *party = neph_session_await(session, deadline, &frame);
        if (!party)
            return complete < needed ? too_few_answered(session, done, error) : NEPH_OK;
        const size_t known = session->ledger.records.count;
        NEPH_TRY(take_item(r, &vouchers, party, &frame));
        if (session->ledger.records.count > known)
            deadline = neph_session_deadline(session);
        if (frame.type != NEPH_WIRE_DONE || !is_member_node(session, party) ||
            r->answered[party->index] == r->asked[party->index] ||
            frame.tag - r->first_tag >= r->count)
            continue;
        if (frame.body.size == NEPH_HASH_SIZE) {
            fetch(r, party, (uint32_t)(frame.tag - r->first_tag), frame.body);
            continue;
        }
        done[party->index] = ++r->answered[party->index] == r->count;
        complete += done[party->index];
        deadline = neph_session_deadline(session);
        if (r->count > 1 && ++all_buckets < needed * r->count)
            neph_session_progress(session, "reading records", all_buckets, needed * r->count);
    }
    return NEPH_OK;
}

/* The pages of survivors go first, or the records that they list would be refused. A later pass
 * brings only what the ledger still lacks. */
static neph_result read_from_nodes(reading *r, neph_error *error)
{
    NEPH_TRY(neph_session_connect(r->session, error));
    reading pages = {
        r->session,
        {.bucket = NEPH_SURVIVORS_BUCKET, .records_only = true, .kinds = NEPH_KIND(SURVIVORS)},
        .count = 1};
    if (!neph_survivors_are_all_known(&r->session->ledger.chain))
        NEPH_TRY(read_buckets(&pages, error));
    for (unsigned pass = 0; pass == 0 || (r->lost_vouchers && pass < MAX_PASSES); pass++)
        NEPH_TRY(read_buckets(r, error));
    return NEPH_OK;
}

#define RECORDS(session, ...) \
    session, {.records_only = true, __VA_ARGS__}, .count = NEPH_TABLE_BUCKETS

neph_result neph_session_read_kinds(neph_session *session, uint32_t kinds, neph_error *error)
{
    return read_from_nodes(&(reading){RECORDS(session, .kinds = kinds)}, error);
}

neph_result neph_session_read_account(neph_session *session, const uint8_t account[NEPH_HASH_SIZE],
                                      neph_error *error)
{
    uint8_t copy[NEPH_HASH_SIZE];
    neph_id_copy(copy, account);
    return read_from_nodes(&(reading){RECORDS(session, .account = NEPH_SPAN_OF(copy))}, error);
}

neph_result neph_session_read_ledger(neph_session *session, neph_error *error)
{
    return read_from_nodes(
        &(reading){session, {.kinds = ~NEPH_KIND(X509)}, .count = NEPH_TABLE_BUCKETS}, error);
}

neph_result neph_subjects_of_key(neph_buffer *subjects, const neph_chain *chain, uint32_t kinds,
                                 const uint8_t key[NEPH_HASH_SIZE])
{
    for (; kinds != 0; kinds &= kinds - 1) {
        uint8_t subject[NEPH_HASH_SIZE];
        NEPH_TRY(neph_record_subject(subject, chain, (neph_wire_record_kind_t)__builtin_ctz(kinds),
                                     key, NULL, 0));
        NEPH_TRY(neph_buffer_append(subjects, NEPH_SPAN_OF(subject)));
    }
    return NEPH_OK;
}

neph_result neph_session_read_subjects(neph_session *session, neph_buffer *subjects,
                                       neph_error *error)
{
    if (subjects->size == 0)
        return NEPH_OK;
    uint8_t(*all)[NEPH_HASH_SIZE] = (uint8_t(*)[NEPH_HASH_SIZE])subjects->data;
    qsort(all, subjects->size / sizeof *all, sizeof *all, neph_id_order);
    size_t count = 1;
    for (size_t i = 1; i < subjects->size / sizeof *all; i++)
        if (!neph_id_equal(all[i], all[count - 1]))
            memmove(all[count++], all[i], sizeof *all);
    reading r = {session,
                 {.records_only = true, .subjects = NEPH_SPAN(all, count * sizeof *all)},
                 .count = (uint32_t)((count - 1) / SUBJECTS_IN_FETCH + 1)};
    return read_from_nodes(&r, error);
}

neph_result neph_session_read_deleted(neph_session *session, neph_error *error)
{
    NEPH_TRY(read_from_nodes(&(reading){RECORDS(session, .deletions_only = true)}, error));
    NEPH_SCOPED_BUFFER(subjects);
    neph_cursor at = {0};
    for (const neph_ledger_key *key; (key = neph_table_next(&session->ledger.keys, &at));)
        NEPH_TRY(neph_subjects_of_key(&subjects, &session->ledger.chain,
                                      NEPH_NAMING_KINDS | NEPH_KIND(STATE), key->id));
    return neph_session_read_subjects(session, &subjects, error);
}

static bool is_legacy(const neph_record *record, const neph_chain *chain)
{
    return neph_record_is_legacy(record) &&
           neph_record_verify_saved(record, chain, NULL) == NEPH_OK;
}

neph_result neph_session_list_legacy_records(neph_session *session, neph_buffer *hashes,
                                             neph_error *error)
{
    NEPH_CLEANUP(reading_free)
    reading r = {RECORDS(session, .kinds = NEPH_KIND(RETIRED) | NEPH_KIND(TRIPPED)),
                 .is_wanted = is_legacy};
    NEPH_TRY(read_from_nodes(&r, error));
    neph_cursor at = {0};
    for (const refused_record *it; (it = neph_table_next(&r.wanted, &at));)
        if (it->holders.count > session->ledger.chain.head->body.threshold)
            NEPH_TRY(neph_buffer_append(hashes, NEPH_SPAN_OF(it->hash)));
    return NEPH_OK;
}

static bool is_orphan(const neph_record *record, const neph_chain *chain)
{
    return (neph_record_takes_away(record) || record->kind == NEPH_WIRE_RECORD_NAME) &&
           neph_record_is_touched(record, chain->head, chain) &&
           neph_record_verify(record, chain, NULL) == NEPH_ERR_APPROVALS;
}

neph_result neph_session_read_orphans(neph_session *session, size_t holders, neph_orphan_hook *take,
                                      void *context, neph_error *error)
{
    NEPH_CLEANUP(reading_free)
    reading r = {RECORDS(session, .kinds = ~NEPH_KIND(X509)), .is_wanted = is_orphan};
    NEPH_TRY(read_from_nodes(&r, error));
    neph_cursor at = {0};
    for (const refused_record *it; (it = neph_table_next(&r.wanted, &at));)
        if (it->holders.count >= holders)
            NEPH_TRY(take(context, &session->ledger.chain, NEPH_SPAN(it->encoded, it->size)));
    return NEPH_OK;
}

neph_result neph_session_read_record(neph_session *session, neph_wire_record_kind_t kind,
                                     const uint8_t *key, const uint8_t *client, uint32_t node,
                                     const neph_record **record, neph_error *error)
{
    uint8_t subject[NEPH_HASH_SIZE];
    *record = NULL;
    NEPH_TRY(neph_record_subject(subject, &session->ledger.chain, kind, key, client, node));
    reading r = {session, {.records_only = true, .subjects = NEPH_SPAN_OF(subject)}, .count = 1};
    NEPH_TRY(read_from_nodes(&r, error));
    *record = neph_table_find(&session->ledger.records, subject);
    return NEPH_OK;
}

/* What one node has said to a look-up. */
typedef struct node_answer {
    bool has_key, has_none;
    neph_key key;
    neph_key_history history;
    uint8_t digest[NEPH_HASH_SIZE];
    uint8_t roster[NEPH_HASH_SIZE]; /* under which it endorsed `digest`; else zeros */
    uint64_t again_ms;              /* when to ask it again, if the others have not decided */
} node_answer;

typedef struct key_search {
    neph_session *session;
    neph_wire_lookup_t lookup;
    node_answer answers[NEPH_MAX_PARTIES];
} key_search;

static neph_result take_key(node_answer *answer, const key_search *search, neph_span body)
{
    const neph_chain *chain = &search->session->ledger.chain;
    NEPH_SCOPED_BUFFER(listed);
    NEPH_TRY(neph_key_read(&answer->key, &answer->history, NULL, &listed, body, &search->lookup,
                           chain, NULL));
    return neph_endorsement_digest(answer->digest, chain, neph_buffer_span(&listed), false);
}

static void take_endorsement(node_answer *answer, const key_search *search, uint32_t node,
                             neph_span body)
{
    const neph_session *session = search->session;
    const neph_roster *roster = session->ledger.roster;
    const neph_endorsed what = {session->self, &session->ledger.chain, roster,
                                search->lookup.nonce.data, answer->digest};
    neph_wire_endorsements_t given;
    neph_node_set endorsers = {0};
    if (neph_wire_decode(NEPH_WIRE(endorsements, &given), body) == NEPH_OK &&
        neph_endorsements_check(&endorsers, &what, &given) == NEPH_OK &&
        neph_nodes_has(&endorsers, node))
        neph_id_copy(answer->roster, roster->version->hash);
}

static void take_answer(key_search *search, const neph_party *party, const neph_frame *frame)
{
    node_answer *answer = &search->answers[party->index];
    if (frame->type == NEPH_WIRE_KEY) {
        *answer = (node_answer){0};
        answer->has_key = take_key(answer, search, frame->body) == NEPH_OK;
        return;
    }
    if (frame->type == NEPH_WIRE_DONE && answer->has_key)
        take_endorsement(answer, search, party->node, frame->body);
    else
        *answer = (node_answer){.has_none = frame->type == NEPH_WIRE_DONE};
    answer->has_key = false;
    answer->again_ms = neph_steady_ms() + ASK_AGAIN_MS;
}

/* Whether enough nodes have endorsed the same key as this one, under the session's roster. */
static bool is_endorsed(const key_search *search, const node_answer *answer)
{
    const neph_session *session = search->session;
    const neph_roster *roster = session->ledger.roster;
    neph_node_set endorsers = {0};
    for (size_t i = 0; roster && i < session->party_count; i++)
        if (neph_id_equal(search->answers[i].roster, roster->version->hash) &&
            neph_id_equal(search->answers[i].digest, answer->digest))
            neph_nodes_add(&endorsers, session->parties[i]->node);
    return neph_endorsers_suffice(&endorsers, roster);
}

static bool is_unknown(const key_search *search)
{
    size_t none = 0;
    for (size_t i = 0; i < search->session->party_count; i++)
        none += search->answers[i].has_none;
    return none >= neph_receipts_needed(search->session->ledger.chain.head);
}

static void ask_those_due(key_search *search, bool *asked, uint64_t tag)
{
    neph_session *session = search->session;
    for (size_t i = 0; i < session->party_count; i++) {
        node_answer *answer = &search->answers[i];
        if (answer->again_ms && neph_steady_ms() >= answer->again_ms) {
            answer->again_ms = 0;
            asked[i] = false;
        }
        if (is_member_node(session, session->parties[i]) && is_due(asked, session->parties[i]))
            neph_party_send(session->parties[i], NEPH_WIRE_LOOKUP, tag,
                            NEPH_WIRE(lookup, &search->lookup));
    }
}

static neph_result search_nodes(key_search *search, neph_key *key, neph_key_history *history,
                                neph_error *error)
{
    neph_session *session = search->session;
    const uint64_t tag = neph_session_tags(session, 1), deadline = neph_session_deadline(session);
    bool asked[NEPH_MAX_PARTIES] = {0};
    for (uint64_t now; (now = neph_steady_ms()) < deadline;) {
        ask_those_due(search, asked, tag);
        neph_frame frame;
        const neph_party *party =
            neph_session_await(session, neph_sooner(deadline, now + ASK_AGAIN_MS), &frame);
        if (!party || frame.tag != tag || !is_member_node(session, party))
            continue;
        take_answer(search, party, &frame);
        const node_answer *answer = &search->answers[party->index];
        if (is_endorsed(search, answer)) {
            *key = answer->key;
            *history = answer->history;
            return NEPH_OK;
        }
        if (is_unknown(search))
            return neph_lookup_unknown(&search->lookup, error);
    }
    return NEPH_FAIL(error, NEPH_ERR_QUORUM,
                     "too few nodes agree on which key is \"%s\"; \"nephele status\" shows which "
                     "are down or behind",
                     search->lookup.name);
}

static neph_result look_up(neph_session *session, neph_wire_lookup_t lookup, neph_key *key,
                           neph_key_history *history, neph_error *error)
{
    uint8_t nonce[NEPH_LOOKUP_NONCE_SIZE];
    NEPH_TRY(neph_random_fill(&neph_system_random, nonce, sizeof nonce));
    lookup.nonce = NEPH_SPAN_OF(nonce);
    NEPH_TRY(neph_session_connect(session, error));
    key_search *search = calloc(1, sizeof *search);
    NEPH_REQUIRE(search, NEPH_ERR_MEMORY);
    search->session = session;
    search->lookup = lookup;
    const neph_result result = search_nodes(search, key, history, error);
    free(search);
    return result;
}

neph_result neph_session_find_history(neph_session *session, const char *name, neph_key *key,
                                      neph_key_history *history, neph_error *error)
{
    neph_wire_lookup_t lookup;
    NEPH_TRY(neph_lookup_of_name(&lookup, name, error));
    return look_up(session, lookup, key, history, error);
}

neph_result neph_session_find_id(neph_session *session, const uint8_t id[NEPH_HASH_SIZE],
                                 neph_key *key, neph_key_history *history, neph_error *error)
{
    uint8_t copy[NEPH_HASH_SIZE];
    neph_id_copy(copy, id);
    return look_up(session, (neph_wire_lookup_t){.id = NEPH_SPAN_OF(copy)}, key, history, error);
}

neph_result neph_session_find_alias(neph_session *session, neph_span alias, neph_key *key,
                                    neph_error *error)
{
    neph_key_history history;
    return look_up(session, (neph_wire_lookup_t){.alias = alias}, key, &history, error);
}

neph_result neph_session_find_key(neph_session *session, const char *name, neph_key *key,
                                  neph_error *error)
{
    neph_key_history history;
    return neph_session_find_history(session, name, key, &history, error);
}

neph_result neph_session_read_names(neph_session *session, const uint8_t id[NEPH_HASH_SIZE],
                                    const neph_ledger_key **key, neph_error *error)
{
    NEPH_SCOPED_BUFFER(subjects);
    NEPH_TRY(neph_subjects_of_key(&subjects, &session->ledger.chain, NEPH_NAMING_KINDS, id));
    NEPH_TRY(neph_session_read_subjects(session, &subjects, error));
    const neph_ledger_key *found = neph_ledger_key_by_id(&session->ledger, id);
    *key = neph_ledger_key_name(found) ? found : NULL;
    return NEPH_OK;
}
