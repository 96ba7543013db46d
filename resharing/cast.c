#include "resharing/cast.h"

#include <string.h>

#include "resharing/run.h"

/* Drops the node that we would avoid the longest, if there is one. */
static bool drop_worst(neph_resharing *resharing, uint32_t *nodes, pb_size_t *count)
{
    size_t worst = NEPH_NOT_LISTED;
    uint64_t until_ms = resharing->step->now.steady_ms;
    for (size_t i = 0; i < *count; i++) {
        const neph_standing *standing = neph_resharing_standing(resharing, nodes[i]);
        if (nodes[i] != neph_resharing_own_id(resharing) && standing->avoid_until_ms > until_ms) {
            worst = i;
            until_ms = standing->avoid_until_ms;
        }
    }
    if (worst == NEPH_NOT_LISTED)
        return false;
    --*count;
    memmove(nodes + worst, nodes + worst + 1, (*count - worst) * sizeof *nodes);
    return true;
}

neph_result neph_cast_participants(neph_resharing *resharing, neph_wire_proposal_t *proposal,
                                   neph_error *error)
{
    const neph_document *head = resharing->ledger->chain.head;
    const size_t quorum = neph_document_quorum(head);
    uint32_t absent[NEPH_MAX_NODES];
    size_t absent_count = 0;
    proposal->participants_count = 0;
    for (size_t i = 0; i < head->body.nodes_count; i++) {
        const uint32_t node = head->body.nodes[i].id;
        const neph_peer *peer = neph_mesh_node(resharing->mesh, node);
        if (neph_mesh_reaches(resharing->mesh, node) && !(peer && peer->unwritable))
            proposal->participants[proposal->participants_count++] = node;
        else
            absent[absent_count++] = node;
    }
    char text[NEPH_IDS_TEXT];
    if (proposal->participants_count < quorum)
        return NEPH_FAIL(error, NEPH_ERR_QUORUM,
                         "resharing needs %zu nodes, and has %u. Down or unable to write: %s",
                         quorum, proposal->participants_count,
                         neph_ids_text(text, absent, absent_count));
    while (!resharing->schedule.invite_all && proposal->participants_count > quorum &&
           drop_worst(resharing, proposal->participants, &proposal->participants_count))
        continue;
    return NEPH_OK;
}

bool neph_cast_all_hold(const neph_resharing *resharing, const neph_holding *holding,
                        const uint32_t *nodes, size_t count)
{
    const neph_wire_run_header_t *header = &holding->version->header;
    for (size_t i = 0; i < count; i++) {
        const size_t at = neph_ids_find(header->participants, header->participants_count, nodes[i]);
        if (at == NEPH_NOT_LISTED || (holding->lacking & neph_bit(at)) ||
            (nodes[i] == neph_resharing_own_id(resharing) && holding->held == 0))
            return false;
    }
    return true;
}

neph_result neph_cast_dealers(neph_resharing *resharing, neph_wire_proposal_t *proposal,
                              const neph_holding *holding, neph_error *error)
{
    const neph_version *base = holding->version;
    if (base->document == resharing->ledger->chain.head &&
        neph_cast_all_hold(resharing, holding, proposal->participants,
                           proposal->participants_count)) {
        proposal->kind = NEPH_WIRE_RUN_REFRESH;
        proposal->dealers_count = proposal->participants_count;
        memcpy(proposal->dealers, proposal->participants, sizeof proposal->dealers);
        return NEPH_OK;
    }

    proposal->kind = NEPH_WIRE_RUN_REDISTRIBUTE;
    proposal->dealers_count = 0;
    for (size_t i = 0; i < base->header.participants_count; i++) {
        const uint32_t node = base->header.participants[i];
        if (neph_mesh_reaches(resharing->mesh, node) &&
            neph_cast_all_hold(resharing, holding, &node, 1))
            proposal->dealers[proposal->dealers_count++] = node;
    }
    const pb_size_t needed = (pb_size_t)(base->document->body.threshold + 1);
    char text[NEPH_IDS_TEXT];
    if (proposal->dealers_count < needed)
        return NEPH_FAIL(
            error, NEPH_ERR_QUORUM,
            "redistribution needs %u of nodes %s to be up and hold their shares", needed,
            neph_ids_text(text, base->header.participants, base->header.participants_count));
    /* t + 1 include an honest one, whose polynomial makes the new sharing fresh. */
    while (proposal->dealers_count > needed)
        if (!drop_worst(resharing, proposal->dealers, &proposal->dealers_count))
            proposal->dealers_count--;
    return NEPH_OK;
}
