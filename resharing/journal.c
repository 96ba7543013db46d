#include "resharing/journal.h"

#include <stdlib.h>

typedef struct neph_reply {
    struct neph_reply *next;
    uint64_t write;
    uint64_t link;
    uint64_t tag;
    neph_wire_type_t type;
    neph_buffer body;
} neph_reply;

uint64_t neph_journal_note(neph_journal *journal, neph_row_kind kind,
                           const uint8_t id[NEPH_HASH_SIZE])
{
    if (journal->muted)
        return 0;
    neph_change *change = neph_table_find(&journal->changes, id);
    if (!change && (change = malloc(sizeof *change))) {
        neph_id_copy(change->id, id);
        change->kind = kind;
        if (neph_table_insert(&journal->changes, change) != NEPH_OK) {
            free(change);
            change = NULL;
        }
    }
    if (change)
        change->write = journal->started + 1;
    else
        journal->broken = true;
    return journal->started + 1;
}

static void free_reply(neph_reply *reply)
{
    neph_buffer_free(&reply->body);
    free(reply);
}

neph_result neph_journal_reply(neph_journal *journal, neph_mesh *mesh, neph_peer *peer,
                               neph_wire_type_t type, uint64_t tag, neph_wire body)
{
    if (journal->changes.count == 0) {
        neph_mesh_send(mesh, peer, type, tag, body);
        return NEPH_OK;
    }
    neph_reply *reply = malloc(sizeof *reply);
    NEPH_REQUIRE(reply, NEPH_ERR_MEMORY);
    *reply = (neph_reply){journal->replies, journal->started + 1, peer->number, tag, type, {0}};
    const neph_result result = neph_wire_encode(&reply->body, body);
    if (result == NEPH_OK)
        journal->replies = reply;
    else
        free_reply(reply);
    return result;
}

static void answer_replies(neph_journal *journal, neph_mesh *mesh)
{
    const bool failing = neph_journal_is_failing(journal);
    for (neph_reply **at = &journal->replies, *reply; (reply = *at);) {
        if (!failing && reply->write > journal->durable && journal->changes.count > 0) {
            at = &reply->next;
            continue;
        }
        neph_peer *peer = neph_mesh_peer(mesh, reply->link);
        if (failing)
            neph_mesh_refuse(mesh, peer, reply->tag, NEPH_ERR_STORE, journal->error.text);
        else
            neph_mesh_send_bytes(mesh, peer, reply->type, reply->tag,
                                 neph_buffer_span(&reply->body));
        *at = reply->next;
        free_reply(reply);
    }
    neph_mesh_set_unwritable(mesh, failing);
}

void neph_journal_written(neph_journal *journal, neph_mesh *mesh)
{
    journal->durable = journal->started;
    journal->error.text[0] = '\0';
    for (neph_change *change = neph_table_after(&journal->changes, NULL), *next; change;
         change = next) {
        next = neph_table_after(&journal->changes, change->id);
        if (change->write <= journal->durable)
            free(neph_table_remove(&journal->changes, change->id));
    }
    answer_replies(journal, mesh);
}

void neph_journal_failed(neph_journal *journal, neph_mesh *mesh, const char *why)
{
    neph_error_set(&journal->error, "%s: %s", neph_result_text(NEPH_ERR_STORE), why);
    answer_replies(journal, mesh);
}

bool neph_journal_is_failing(const neph_journal *journal)
{
    return journal->error.text[0] != '\0';
}

void neph_journal_free(neph_journal *journal)
{
    neph_table_free(&journal->changes, free);
    for (neph_reply *reply; (reply = journal->replies);) {
        journal->replies = reply->next;
        free_reply(reply);
    }
}
