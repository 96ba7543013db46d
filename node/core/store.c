#include "node/core/store.h"

#include <stdio.h>
#include <string.h>

#include "node/core/audit/stream.h"
#include "node/core/link_key_row.h"
#include "node/core/store.pb.h"
#include "node/core/usage.h"
#include "node/core/x509_chains.h"
#include "resharing/erasure.h"

#define REWRITE_MS 500
#define PENDING_ERASURE_SIZE (2 + 8)

#define CLUSTER_ROW "cluster"
#define EVIDENCE_ROW "evidence/"
#define HEADS_ROW "heads"
#define PROMISE_ROW "promise/"
#define USAGE_ROW "usage/"

#define MOVE_ASIDE                                                                          \
    "If the store is damaged and the other nodes are well, move it aside and start again: " \
    "they will repair this one"

/* Only wall time means anything after a restart. */
static uint64_t wall_time(const neph_node *node, int64_t steady_ms)
{
    const uint64_t age_ms = (uint64_t)((int64_t)node->step.now.steady_ms - steady_ms);
    return age_ms < node->step.now.wall_ms ? node->step.now.wall_ms - age_ms : 0;
}

static int64_t steady_time(const neph_node *node, uint64_t wall_ms)
{
    const uint64_t age_ms = wall_ms < node->step.now.wall_ms ? node->step.now.wall_ms - wall_ms : 0;
    return (int64_t)(node->step.now.steady_ms - age_ms);
}

static neph_result write_shares(neph_buffer *shares, neph_buffer *held, const neph_holding *holding)
{
    const neph_curve *curve = holding->version->curve;
    const size_t count = holding->shares.count;
    NEPH_REQUIRE(neph_buffer_extend(shares, count * curve->scalar_size) &&
                     neph_buffer_extend(held, count),
                 NEPH_ERR_MEMORY);
    neph_scalars_write(curve, shares->data, holding->shares.at, count);
    for (size_t i = 0; i < count; i++)
        held->data[i] = holding->states[i].held;
    return NEPH_OK;
}

static neph_result write_version(neph_buffer *out, const neph_node *node,
                                 const neph_holding *holding)
{
    NEPH_SCOPED_BUFFER(shares);
    NEPH_SCOPED_BUFFER(held);
    NEPH_SCOPED_BUFFER(erasures);
    NEPH_TRY(write_shares(&shares, &held, holding));
    size_t count;
    const neph_pending_erasure *pending = neph_holding_pending_erasures(holding, &count);
    for (size_t i = 0; i < count; i++) {
        uint8_t erasure[PENDING_ERASURE_SIZE];
        neph_integer_write(erasure, 2, pending[i].node);
        neph_integer_write(erasure + 2, 8, wall_time(node, pending[i].since_ms));
        NEPH_TRY(neph_buffer_append(&erasures, NEPH_SPAN_OF(erasure)));
    }
    const neph_wire_stored_version_t row = {.has_certificate = true,
                                            .certificate =
                                                neph_version_certificate(holding->version),
                                            .shares = neph_buffer_span(&shares),
                                            .held = neph_buffer_span(&held),
                                            .born_ms = wall_time(node, holding->born_ms),
                                            .pending_erasures = neph_buffer_span(&erasures),
                                            .vote = neph_buffer_span(&holding->vote)};
    return neph_wire_encode(out, NEPH_WIRE(stored_version, &row));
}

static neph_result read_pending_erasures(neph_holding *holding, const neph_node *node,
                                         neph_span erasures)
{
    for (size_t i = 0; i < erasures.size / PENDING_ERASURE_SIZE; i++) {
        const uint8_t *bytes = neph_span_item(erasures, i, PENDING_ERASURE_SIZE).data;
        const neph_pending_erasure erasure = {(uint32_t)neph_integer_read(bytes, 2),
                                              steady_time(node, neph_integer_read(bytes + 2, 8))};
        NEPH_TRY(
            neph_buffer_append(&holding->pending_erasures, NEPH_SPAN(&erasure, sizeof erasure)));
    }
    return NEPH_OK;
}

static neph_result hold(neph_holding **holding, neph_node *node, neph_version *version,
                        const neph_wire_stored_version_t *row)
{
    NEPH_SCOPED_SECRETS(shares);
    if (row->held.size > 0) {
        NEPH_REQUIRE(row->held.size == version->header.count, NEPH_ERR_MALFORMED);
        NEPH_TRY(neph_secrets_alloc(&shares, row->held.size));
        NEPH_TRY(neph_scalars_read(version->curve, shares.at, shares.count, row->shares));
    }
    return neph_vault_prepare(&node->resharing.vault, holding, version, &shares, row->held);
}

/* Every version comes back as it first came: prepared, and then, if it is, certified. */
static neph_result read_version(neph_node *node, neph_span bytes)
{
    neph_wire_stored_version_t row;
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(stored_version, &row), bytes));
    neph_version *version = NULL;
    NEPH_TRY(neph_version_make(&version, &node->ledger.chain, &row.certificate));
    neph_holding *holding = NULL;
    const neph_result held = hold(&holding, node, version, &row);
    if (held != NEPH_OK) {
        neph_version_free(version);
        return held;
    }
    holding->reloaded = true;
    holding->born_ms = holding->committed_ms = steady_time(node, row.born_ms);
    NEPH_TRY(read_pending_erasures(holding, node, row.pending_erasures));
    if (row.certificate.signatures.size == 0)
        return neph_buffer_append(&holding->vote, row.vote);
    if (!neph_version_is_of_cluster_key(holding->version))
        return neph_ledger_load_version(&node->ledger, &row.certificate, NULL);
    NEPH_SCOPED_BUFFER(roster);
    NEPH_TRY(neph_wire_encode(&roster, NEPH_WIRE(commit_certificate, &row.certificate)));
    return neph_ledger_restore_roster(&node->ledger, neph_buffer_span(&roster), NULL);
}

static neph_result write_usage(neph_buffer *out, const neph_node *node, const neph_usage *usage)
{
    const neph_wire_stored_usage_t row = {wall_time(node, usage->start_ms), usage->stored_count,
                                          usage->epoch};
    return neph_wire_encode(out, NEPH_WIRE(stored_usage, &row));
}

static neph_result read_usage(neph_node *node, const char *id_text, neph_span bytes)
{
    uint8_t id[NEPH_HASH_SIZE];
    neph_wire_stored_usage_t row;
    NEPH_TRY(neph_hex_read(id, sizeof id, id_text));
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(stored_usage, &row), bytes));
    neph_usage *usage = neph_usage_of(node, id);
    NEPH_REQUIRE(usage, NEPH_ERR_MEMORY);
    usage->start_ms = steady_time(node, row.start_ms);
    usage->count = usage->stored_count = row.count;
    usage->epoch = row.epoch;
    return NEPH_OK;
}

static neph_result write_evidence(neph_buffer *out, const neph_node *node,
                                  const neph_evidence *evidence)
{
    const neph_wire_stored_evidence_t row = {.node = evidence->node,
                                             .caught_ms = wall_time(node, evidence->caught_ms),
                                             .document = evidence->document,
                                             .key_document = evidence->key.document,
                                             .key_number = evidence->key.number,
                                             .common = evidence->common,
                                             .proof = neph_buffer_span(&evidence->proof)};
    return neph_wire_encode(out, NEPH_WIRE(stored_evidence, &row));
}

static neph_result read_evidence(neph_node *node, neph_span bytes)
{
    neph_wire_stored_evidence_t row;
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(stored_evidence, &row), bytes));
    const neph_evidence evidence = {.node = row.node,
                                    .caught_ms = steady_time(node, row.caught_ms),
                                    .document = row.document,
                                    .key = {row.key_document, row.key_number},
                                    .common = row.common};
    return neph_evidence_keep(&node->resharing.evidence, evidence, row.proof);
}

static neph_result read_record(neph_node *node, const char *subject_text, neph_span bytes)
{
    uint8_t subject[NEPH_HASH_SIZE];
    NEPH_TRY(neph_hex_read(subject, sizeof subject, subject_text));
    NEPH_TRY(neph_ledger_load_record(&node->ledger, bytes));
    neph_ledger_abridge(&node->ledger, subject);
    return NEPH_OK;
}

static neph_result read_cluster(neph_node *node, neph_span bytes, neph_error *error)
{
    NEPH_REQUIRE(bytes.size > NEPH_HASH_SIZE, NEPH_ERR_MALFORMED);
    if (!neph_id_equal(bytes.data, neph_self_id(node->self)))
        return NEPH_FAIL(error, NEPH_ERR_CONFIG, "it was written by a node with another identity");
    node->has_cluster_row = true;
    return neph_ledger_read_documents(
        &node->ledger, NEPH_SPAN(bytes.data + NEPH_HASH_SIZE, bytes.size - NEPH_HASH_SIZE), error);
}

static bool starts_with(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static neph_result read_row(neph_node *node, const char *name, neph_span sealed, neph_error *error)
{
    NEPH_SCOPED_BUFFER(plain);
    NEPH_TRY(neph_sealing_read(&node->sealing, name, sealed, &plain));
    const neph_span bytes = neph_buffer_span(&plain);
    if (bytes.size == 0)
        return NEPH_OK;
    if (strcmp(name, CLUSTER_ROW) == 0)
        return read_cluster(node, bytes, error);
    if (!node->has_cluster_row)
        return NEPH_FAIL(error, NEPH_ERR_SEALED, "the row '" CLUSTER_ROW "' is missing");
    if (strcmp(name, HEADS_ROW) == 0)
        return neph_streams_read_row(node, bytes);
    if (starts_with(name, NEPH_RECORD_ROW))
        return read_record(node, name + strlen(NEPH_RECORD_ROW), bytes);
    if (starts_with(name, PROMISE_ROW))
        return neph_promises_load(&node->promises, bytes);
    if (starts_with(name, EVIDENCE_ROW))
        return read_evidence(node, bytes);
    if (starts_with(name, USAGE_ROW))
        return read_usage(node, name + strlen(USAGE_ROW), bytes);
    NEPH_REQUIRE(starts_with(name, NEPH_VERSION_ROW), NEPH_ERR_FORMAT);
    const neph_result result = read_version(node, bytes);
    if (result == NEPH_ERR_SUPERSEDED)
        return NEPH_FAIL(error, result, "it is from another time than the other rows");
    return result;
}

static const char *remedy_for(neph_result result, const char *usual)
{
    if (result == NEPH_ERR_FORMAT)
        return "Run the release that wrote it";
    if (result == NEPH_ERR_MEMORY || result == NEPH_ERR_CRYPTO)
        return "Give the node more memory that it may lock";
    return usual;
}

static neph_result load_link_keys(neph_node *node, neph_span sealed, neph_error *error)
{
    neph_error why = {{0}};
    const neph_result result = neph_link_key_row_read(
        &node->keyring, node->platform, neph_chain_fingerprint(&node->ledger.chain), sealed, &why);
    if (result == NEPH_OK)
        return NEPH_OK;
    const char *usual = result == NEPH_ERR_CONFIG
                            ? "Put this node's own cluster file back"
                            : "Move the file of link keys aside, and have this node readmitted";
    return NEPH_FAIL(error, result, "cannot read the link keys: %s. Nothing was changed. %s",
                     why.text[0] ? why.text : neph_result_text(result), remedy_for(result, usual));
}

neph_result neph_rows_load(neph_node *node, const char *name, neph_span sealed, neph_error *error)
{
    if (strcmp(name, NEPH_LINK_KEYS_ROW) == 0)
        return load_link_keys(node, sealed, error);
    neph_error why = {{0}};
    const neph_result result = read_row(node, name, sealed, &why);
    if (result == NEPH_OK)
        return NEPH_OK;
    return NEPH_FAIL(
        error, result, "cannot read row '%s' of the store: %s. Nothing was changed. %s", name,
        why.text[0] ? why.text : neph_result_text(result), remedy_for(result, MOVE_ASIDE));
}

neph_result neph_rows_loaded(neph_node *node, neph_error *error)
{
    neph_journal *journal = &node->journal;
    neph_error why = {{0}};
    /* A host could keep the rows of release 0.1, and choose among them for ever. But a node votes
     * in a rotation only after a write, and so only once its store has a manifest. */
    const bool may_be_old = !neph_keyring_has_rotated(&node->keyring);
    if (neph_sealing_check(&node->sealing, may_be_old, &node->step, &why) != NEPH_OK)
        return NEPH_FAIL(error, NEPH_ERR_SEALED,
                         "cannot use the store: %s. Nothing was changed. " MOVE_ASIDE, why.text);
    journal->muted = false;
    if (neph_sealing_wants_write(&node->sealing))
        neph_journal_note(journal, NEPH_ROW_CLUSTER, neph_chain_fingerprint(&node->ledger.chain));
    /* The stored documents went first, so that after a fork the node stays on its branch. */
    for (size_t i = 0; i < node->pinned.count; i++) {
        const neph_document *added = NULL;
        NEPH_TRY(neph_ledger_add_document(
            &node->ledger, neph_buffer_span(&node->pinned.documents[i]->encoded), &added, error));
    }
    neph_chain_free(&node->pinned);
    /* The link keys are written first, so their roster may be newer than the store's. If the store
     * lacks its document too, the other nodes will bring both. */
    const neph_span roster = neph_keyring_roster(&node->keyring);
    const neph_result result =
        roster.size ? neph_ledger_restore_roster(&node->ledger, roster, NULL) : NEPH_OK;
    return result == NEPH_ERR_MEMORY || result == NEPH_ERR_CRYPTO ? result : NEPH_OK;
}

/* Names the row, and appends what it now holds: nothing, if it is to be deleted. */
static neph_result write_row(char name[NEPH_ROW_NAME_SIZE], neph_buffer *out, const neph_node *node,
                             const neph_change *change)
{
    char id[2 * NEPH_HASH_SIZE + 1];
    neph_hex_write(id, NEPH_SPAN_OF(change->id));
    if (change->kind == NEPH_ROW_CLUSTER) {
        snprintf(name, NEPH_ROW_NAME_SIZE, CLUSTER_ROW);
        NEPH_TRY(neph_buffer_append(out, NEPH_SPAN(neph_self_id(node->self), NEPH_HASH_SIZE)));
        return neph_chain_write(out, &node->ledger.chain);
    }
    if (change->kind == NEPH_ROW_AUDIT) {
        snprintf(name, NEPH_ROW_NAME_SIZE, HEADS_ROW);
        return neph_streams_write_row(out, node);
    }
    if (change->kind == NEPH_ROW_RECORD) {
        snprintf(name, NEPH_ROW_NAME_SIZE, NEPH_RECORD_ROW "%s", id);
        const neph_record *record = neph_table_find(&node->ledger.records, change->id);
        NEPH_REQUIRE(!record || !record->is_abridged, NEPH_ERR_UNEXPECTED);
        return record ? neph_buffer_append(out, record->encoded) : NEPH_OK;
    }
    if (change->kind == NEPH_ROW_PROMISE) {
        snprintf(name, NEPH_ROW_NAME_SIZE, PROMISE_ROW "%s", id);
        const neph_record *claim = neph_promises_find(&node->promises, change->id);
        return claim ? neph_buffer_append(out, claim->encoded) : NEPH_OK;
    }
    if (change->kind == NEPH_ROW_EVIDENCE) {
        const uint32_t cheater = neph_evidence_row_node(change->id);
        snprintf(name, NEPH_ROW_NAME_SIZE, EVIDENCE_ROW "%u", cheater);
        const neph_evidence *evidence = neph_evidence_against(&node->resharing.evidence, cheater);
        return evidence ? write_evidence(out, node, evidence) : NEPH_OK;
    }
    if (change->kind == NEPH_ROW_USAGE) {
        snprintf(name, NEPH_ROW_NAME_SIZE, USAGE_ROW "%s", id);
        const neph_usage *usage = neph_table_find(&node->usages, change->id);
        return usage ? write_usage(out, node, usage) : NEPH_OK;
    }
    snprintf(name, NEPH_ROW_NAME_SIZE, NEPH_VERSION_ROW "%s", id);
    const neph_holding *holding = neph_vault_find(&node->resharing.vault, change->id);
    return holding ? write_version(out, node, holding) : NEPH_OK;
}

static neph_result put_or_delete(neph_node *node, const neph_change *change)
{
    if (change->kind == NEPH_ROW_LINK_KEYS)
        return neph_link_key_row_write(node->step.actions, node->platform,
                                       neph_chain_fingerprint(&node->ledger.chain), &node->keyring);
    char name[NEPH_ROW_NAME_SIZE];
    NEPH_SCOPED_BUFFER(plain);
    NEPH_TRY(write_row(name, &plain, node, change));
    return neph_sealing_write(&node->sealing, node->step.actions, name, neph_buffer_span(&plain));
}

/* Once the node holds no version that the store had at start, whatever shares a damaged row has are
 * old ones, which must not stay on the disk. */
static bool has_refreshed_every_key(const neph_node *node)
{
    const neph_table *holdings = &node->resharing.vault.holdings;
    neph_cursor at = {0};
    for (const neph_holding *holding; (holding = neph_table_next(holdings, &at));)
        if (holding->reloaded || neph_sealing_is_damaged(&node->sealing, holding->hash))
            return false;
    return holdings->count > 0 && !neph_mesh_starting(node->mesh);
}

static bool drops_a_version(const neph_node *node, const neph_change *change)
{
    return change->kind == NEPH_ROW_VERSION && !neph_vault_find(&node->resharing.vault, change->id);
}

/* The versions that are dropped go last. The database would give their room to the next row, and
 * then have to copy them to its journal. */
static neph_result write_changes(neph_node *node)
{
    neph_sealing *sealing = &node->sealing;
    if (neph_sealing_keeps_damaged_rows(sealing) && has_refreshed_every_key(node))
        neph_sealing_discard_damaged_rows(sealing);
    NEPH_TRY(neph_sealing_begin(sealing, node->step.actions));
    for (int last = 0; last <= 1; last++) {
        neph_cursor at = {0};
        for (const neph_change *change; (change = neph_table_next(&node->journal.changes, &at));)
            if (drops_a_version(node, change) == last)
                NEPH_TRY(put_or_delete(node, change));
    }
    return neph_sealing_end(sealing, node->step.actions);
}

static void write_failed(neph_node *node, const char *why)
{
    neph_journal *journal = &node->journal;
    const bool known = neph_journal_is_failing(journal);
    neph_journal_failed(journal, node->mesh, why);
    node->rewrite_ms = node->step.now.steady_ms + REWRITE_MS;
    if (!known)
        neph_log(&node->step, NEPH_LOG_ERROR,
                 "%s. This node takes no new shares until it can write", journal->error.text);
}

void neph_rows_flush(neph_node *node)
{
    neph_journal *journal = &node->journal;
    if (node->writing || journal->changes.count == 0 ||
        !neph_step_due(&node->step, node->rewrite_ms))
        return;
    const size_t before = node->step.actions->size;
    const neph_result result = write_changes(node);
    if (result == NEPH_OK) {
        journal->started++;
        node->writing = true;
    } else {
        neph_buffer_truncate(node->step.actions, before);
        write_failed(node, neph_result_text(result));
    }
}

void neph_rows_written(neph_node *node, const neph_entry *event)
{
    if (!node->writing)
        return;
    node->writing = false;
    if (event->kind == NEPH_EVENT_WRITE_FAILED) {
        write_failed(node, event->name);
        return;
    }
    if (neph_journal_is_failing(&node->journal))
        neph_log(&node->step, NEPH_LOG_INFO, "the store can be written again");
    neph_sealing_written(&node->sealing);
    neph_x509_chains_written(node);
    neph_journal_written(&node->journal, node->mesh);
}
