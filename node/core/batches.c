#include "node/core/batches.h"

#include <stdlib.h>
#include <string.h>

#include "base/secret.h"
#include "node/core/accountable.h"
#include "node/core/partials.h"
#include "node/core/requests.h"
#include "protocol/ledger/limits.h"
#include "protocol/wire/schemes.h"
#include "resharing/run/run.h"

/* After a commit the next prepare waits for a combiner that has signed this recently, for at most
 * this long. Without that, frequent refreshes would erase every batch before it was used. */
#define ACTIVE_MS 1000
#define LONGEST_HOLD_MS 500

typedef struct held_batch {
    struct held_batch *next;
    uint64_t number, tag;
    bool with_points;
    const neph_document *document;
    neph_quorum *quorum;
    const neph_scheme *scheme;
    const neph_accountable_scheme *accountable; /* NULL for an ordinary batch */
    uint8_t *slots;                             /* in secret memory */
    size_t slot_size;
    uint32_t count, unspent;
    uint64_t expiry_ms;

    /* While masks are awaited. */
    uint8_t hash[NEPH_HASH_SIZE];
    uint8_t nonces[NEPH_MAX_QUORUM][NEPH_HASH_SIZE];
    neph_node_set awaited;
    neph_exchange_member *exchange; /* in place of those two, if it is accountable */
    uint64_t deadline_ms;

    bool ready;
    uint8_t transcript[NEPH_HASH_SIZE];
} held_batch;

/* What belongs to one combiner's connection. */
typedef struct neph_combiner_session {
    struct neph_combiner_session *next;
    neph_peer *peer;
    held_batch *batches;
    uint64_t active_until_ms;

    /* The hold on the next prepare: for the combiner's first batch request, then for that batch's
     * use. */
    uint64_t hold_until_ms, longest_hold_ms;
    const held_batch *held_for;
} combiner_session;

static void *slot_at(const held_batch *from, size_t index)
{
    return from->slots + index * from->slot_size;
}

/* This node's nonce points for a slot, or NULL once it is spent. */
static const uint8_t *points_of(const held_batch *from, size_t index)
{
    return from->scheme->quorum->points_of(slot_at(from, index));
}

static size_t points_size(const held_batch *from)
{
    return from->scheme->quorum->points_per_slot * from->quorum->curve->point_size;
}

static void end_exchange(held_batch *open)
{
    if (open->exchange)
        neph_member_free(open->exchange);
    free(open->exchange);
    open->exchange = NULL;
}

static void drop(combiner_session *session, held_batch *dropped)
{
    held_batch **at = &session->batches;
    while (*at != dropped)
        at = &(*at)->next;
    *at = dropped->next;
    if (session->held_for == dropped) {
        session->held_for = NULL;
        session->hold_until_ms = 0;
    }
    neph_secret_free(dropped->slots, dropped->count * dropped->slot_size);
    end_exchange(dropped);
    neph_quorum_free(dropped->quorum);
    free(dropped);
}

static void fail(neph_node *node, combiner_session *session, held_batch *failed,
                 const neph_wire_refusal_t *why)
{
    neph_mesh_send(node->mesh, session->peer, NEPH_WIRE_REFUSAL, failed->tag,
                   NEPH_WIRE(refusal, why));
    drop(session, failed);
}

static held_batch *find(const combiner_session *session, uint64_t number)
{
    held_batch *found = session ? session->batches : NULL;
    while (found && found->number != number)
        found = found->next;
    return found;
}

static void erase(neph_node *node, combiner_session *session, held_batch *erased)
{
    const neph_wire_release_t release = {erased->number};
    if (!erased->ready)
        neph_mesh_refuse(node->mesh, session->peer, erased->tag, NEPH_ERR_SLOT, NULL);
    neph_mesh_send(node->mesh, session->peer, NEPH_WIRE_RELEASE, 0, NEPH_WIRE(release, &release));
    drop(session, erased);
}

void neph_batches_erase(neph_node *node)
{
    /* An answer that waits holds what is left of its slot. */
    neph_partials_send(node);
    neph_inbox_clear(&node->early_masks);
    const uint64_t now_ms = node->step.now.steady_ms;
    for (combiner_session *session = node->sessions; session; session = session->next) {
        while (session->batches)
            erase(node, session, session->batches);
        session->longest_hold_ms = now_ms + LONGEST_HOLD_MS;
        session->hold_until_ms = now_ms < session->active_until_ms ? session->longest_hold_ms : 0;
    }
}

void neph_batches_follow_commits(neph_node *node)
{
    const uint8_t *roster = neph_requests_roster(node);
    if (node->slots_commit == node->resharing.commits && neph_id_equal(node->slots_roster, roster))
        return;
    node->slots_commit = node->resharing.commits;
    neph_id_copy(node->slots_roster, roster);
    neph_batches_erase(node);
}

static neph_result finish(neph_node *node, const combiner_session *session, held_batch *full)
{
    const neph_curve *curve = full->quorum->curve;
    neph_hash hash = neph_hash_begin("transcript", neph_chain_cluster(&node->ledger.chain));
    neph_hash_id(&hash, full->hash);
    for (size_t i = 0; i < full->quorum->size; i++)
        neph_hash_id(&hash, full->nonces[i]);
    NEPH_TRY(neph_hash_end(&hash, full->transcript));

    NEPH_SCOPED_BUFFER(w);
    NEPH_REQUIRE(neph_buffer_extend(&w, full->count * points_size(full)), NEPH_ERR_MEMORY);
    NEPH_TRY(full->scheme->quorum->finish(curve, full->slots, full->count, w.data,
                                          node->platform->random));
    full->ready = true;
    const neph_wire_points_t points = {
        .batch = full->number, .points = full->with_points ? neph_buffer_span(&w) : NEPH_NO_BYTES};
    neph_mesh_send(node->mesh, session->peer, NEPH_WIRE_POINTS, full->tag,
                   NEPH_WIRE(points, &points));
    return NEPH_OK;
}

static neph_result add_masks(neph_node *node, const combiner_session *session, held_batch *open,
                             uint32_t member, const neph_wire_masks_t *masks)
{
    const neph_quorum_scheme *scheme = open->scheme->quorum;
    const neph_quorum *quorum = open->quorum;
    NEPH_TRY(scheme->add_dealing(quorum->curve, open->slots, open->count, masks->values));
    neph_id_copy(open->nonces[neph_quorum_position(quorum, member)], masks->nonce);
    neph_nodes_remove(&open->awaited, member);
    if (open->awaited.count > 0)
        return NEPH_OK;
    const int own = neph_quorum_position(quorum, neph_mesh_own_node(node->mesh));
    scheme->end_dealings(quorum, (size_t)own, open->slots, open->count);
    return finish(node, session, open);
}

static neph_result deal(neph_node *node, const combiner_session *session, held_batch *open)
{
    const neph_quorum *quorum = open->quorum;
    const size_t size = open->scheme->quorum->dealing_size(quorum->curve, open->count);
    NEPH_SCOPED_BUFFER(values);
    NEPH_REQUIRE(neph_buffer_extend(&values, quorum->size * size), NEPH_ERR_MEMORY);
    uint8_t *dealings[NEPH_MAX_QUORUM];
    for (size_t i = 0; i < quorum->size; i++)
        dealings[i] = values.data + i * size;
    NEPH_TRY(open->scheme->quorum->deal(quorum, open->slots, open->count, dealings,
                                        node->platform->random));

    neph_wire_masks_t masks;
    neph_id_copy(masks.batch_hash, open->hash);
    NEPH_TRY(neph_random_fill(node->platform->random, masks.nonce, sizeof masks.nonce));
    for (size_t i = 0; i < quorum->size; i++) {
        masks.values = NEPH_SPAN(dealings[i], size);
        if (quorum->ids[i] == neph_mesh_own_node(node->mesh))
            NEPH_TRY(add_masks(node, session, open, quorum->ids[i], &masks));
        else
            neph_mesh_send(node->mesh, neph_mesh_roster_node(node->mesh, quorum->ids[i]),
                           NEPH_WIRE_MASKS, 0, NEPH_WIRE(masks, &masks));
    }
    return NEPH_OK;
}

static neph_result add_early_masks(neph_node *node, const combiner_session *session,
                                   held_batch *open, neph_wire_refusal_t *why)
{
    for (neph_early_frame *early; (early = neph_inbox_take(&node->early_masks, open->hash));) {
        neph_wire_masks_t masks;
        neph_result result =
            neph_wire_decode(NEPH_WIRE(masks, &masks), neph_buffer_span(&early->body));
        if (result == NEPH_OK && neph_nodes_has(&open->awaited, early->sender))
            result = add_masks(node, session, open, early->sender, &masks);
        if (result != NEPH_OK)
            *why = neph_blame(result, early->sender);
        neph_early_frame_free(early);
        NEPH_TRY(result);
    }
    return NEPH_OK;
}

static void relay(neph_node *node, const combiner_session *session, const held_batch *open,
                  neph_wire_type_t round, neph_span item)
{
    const neph_wire_relay_t message = {open->number, item};
    neph_mesh_send(node->mesh, session->peer, round, open->tag, NEPH_WIRE(relay, &message));
}

static neph_result begin_exchange(neph_node *node, const combiner_session *session,
                                  held_batch *open, const neph_node_set *members)
{
    const neph_self *link_key = neph_keyring_entry_key(&node->keyring);
    NEPH_REQUIRE(link_key, NEPH_ERR_LINK_KEY);
    neph_exchange_member *member = open->exchange = malloc(sizeof *member);
    NEPH_REQUIRE(member, NEPH_ERR_MEMORY);
    *member = (neph_exchange_member){
        .view = {.cluster = neph_chain_cluster(&node->ledger.chain),
                 .scheme = open->accountable,
                 .quorum = open->quorum,
                 .count = open->count},
        .position = neph_nodes_position(members, neph_mesh_own_node(node->mesh)),
        .random = node->platform->random};
    neph_id_copy(member->view.order, open->hash);
    NEPH_TRY(neph_roster_link_keys(member->view.link_keys, node->ledger.roster, members));
    neph_span keys;
    NEPH_TRY(neph_member_begin(member, &keys, link_key));
    relay(node, session, open, NEPH_WIRE_ONE_TIME_KEYS, keys);
    return NEPH_OK;
}

static neph_result deal_boxes(neph_node *node, const combiner_session *session, held_batch *open,
                              neph_span keys)
{
    const neph_self *link_key = neph_keyring_entry_key(&node->keyring);
    NEPH_REQUIRE(link_key, NEPH_ERR_LINK_KEY);
    NEPH_SCOPED_BUFFER(dealing);
    NEPH_TRY(neph_member_deal(open->exchange, &dealing, keys, link_key));
    relay(node, session, open, NEPH_WIRE_BOXED_MASKS, neph_buffer_span(&dealing));
    return NEPH_OK;
}

static neph_result open_boxes(neph_node *node, const combiner_session *session, held_batch *open,
                              neph_span dealings)
{
    NEPH_SCOPED_BUFFER(proven);
    neph_wire_complaint_t complaint;
    const neph_result result =
        neph_member_finish(open->exchange, open->slots, &proven, &complaint, dealings);
    if (result == NEPH_ERR_DEALING)
        neph_mesh_send(node->mesh, session->peer, NEPH_WIRE_COMPLAINT, open->tag,
                       NEPH_WIRE(complaint, &complaint));
    NEPH_TRY(result);
    neph_id_copy(open->transcript, open->exchange->view.transcript);
    end_exchange(open);
    open->ready = true;
    const neph_wire_points_t points = {.batch = open->number, .points = neph_buffer_span(&proven)};
    neph_mesh_send(node->mesh, session->peer, NEPH_WIRE_POINTS, open->tag,
                   NEPH_WIRE(points, &points));
    return NEPH_OK;
}

neph_result neph_batches_relay(void *owner, neph_peer *peer, const neph_frame *frame)
{
    neph_node *node = owner;
    neph_batches_follow_commits(node);
    neph_wire_relay_t list;
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(relay, &list), frame->body));
    combiner_session *session = peer->own;
    held_batch *open = find(session, list.batch);
    NEPH_REQUIRE(open && open->exchange, NEPH_ERR_SLOT);
    const neph_result result = frame->type == NEPH_WIRE_ONE_TIME_KEYS
                                   ? deal_boxes(node, session, open, list.items)
                                   : open_boxes(node, session, open, list.items);
    if (result != NEPH_OK)
        drop(session, open);
    /* The complaint was the answer. */
    return result == NEPH_ERR_DEALING ? NEPH_OK : result;
}

static neph_result check_request(const neph_node *node, const combiner_session *session,
                                 const neph_wire_batch_request_t *request,
                                 const neph_document *document, neph_wire_refusal_t *why)
{
    const uint32_t own = neph_mesh_own_node(node->mesh);
    NEPH_REQUIRE(!neph_mesh_starting(node->mesh), NEPH_ERR_STARTING);
    NEPH_TRY(neph_requests_check_roster(node, request->roster));
    NEPH_REQUIRE(document, NEPH_ERR_UNKNOWN_DOCUMENT);
    NEPH_REQUIRE(neph_curve_by_id(request->curve), NEPH_ERR_CURVE);
    const neph_scheme *scheme = neph_scheme_by_id(request->scheme);
    NEPH_REQUIRE(scheme && scheme->quorum && scheme->takes_curve(neph_curve_by_id(request->curve)),
                 NEPH_ERR_UNSUPPORTED);
    /* No more members than must answer, or two parts of one quorum could each answer a different
     * request with the same slot. */
    const neph_node_set members = NEPH_NODES_OF(request->quorum);
    NEPH_REQUIRE(request->quorum_count == scheme->nodes_needed(document->body.threshold) &&
                     neph_document_has_nodes(document, request->quorum, request->quorum_count) &&
                     neph_nodes_has(&members, own),
                 NEPH_ERR_ARGUMENT);
    NEPH_REQUIRE(request->count > 0 && !find(session, request->batch), NEPH_ERR_ARGUMENT);
    NEPH_REQUIRE(!request->accountable || scheme->quorum->accountable, NEPH_ERR_UNSUPPORTED);
    NEPH_REQUIRE(request->count <=
                     (request->accountable ? NEPH_MAX_ACCOUNTABLE_BATCH : NEPH_MAX_BATCH),
                 NEPH_ERR_TOO_LARGE);

    size_t batches = 1, slots = request->count;
    for (const held_batch *other = session->batches; other; other = other->next, batches++)
        slots += other->count;
    NEPH_REQUIRE(batches <= NEPH_MAX_LINK_BATCHES && slots <= NEPH_MAX_LINK_SLOTS, NEPH_ERR_BUSY);

    /* An accountable batch travels through the combiner, and needs no other link. */
    const bool deals_directly = scheme->quorum->deal && !request->accountable;
    for (size_t i = 0; deals_directly && i < request->quorum_count; i++)
        if (request->quorum[i] != own && !neph_mesh_roster_node(node->mesh, request->quorum[i]))
            why->nodes[why->nodes_count++] = request->quorum[i];
    return why->nodes_count ? NEPH_ERR_QUORUM : NEPH_OK;
}

static neph_result open_batch(neph_node *node, combiner_session *session, held_batch *open,
                              const neph_wire_batch_request_t *request, neph_span encoded)
{
    NEPH_TRY(open->scheme->quorum->quorum_new(&open->quorum, neph_curve_by_id(request->curve),
                                              open->document->body.threshold, request->quorum,
                                              request->quorum_count));
    open->slot_size =
        open->accountable ? open->accountable->slot_size : open->scheme->quorum->slot_size;
    open->slots = neph_secret_alloc(open->count * open->slot_size);
    NEPH_REQUIRE(open->slots, NEPH_ERR_BUSY);
    NEPH_TRY(neph_order_hash(open->hash, neph_chain_cluster(&node->ledger.chain),
                             session->peer->link.peer_id, encoded));
    const neph_node_set members = NEPH_NODES_OF(request->quorum);
    if (open->accountable)
        return begin_exchange(node, session, open, &members);
    if (!open->scheme->quorum->deal)
        return finish(node, session, open);
    open->awaited = members;
    return deal(node, session, open);
}

static combiner_session *session_of(neph_node *node, neph_peer *peer)
{
    combiner_session *session = peer->own;
    if (!session && (session = calloc(1, sizeof *session))) {
        session->peer = peer;
        session->next = node->sessions;
        node->sessions = peer->own = session;
    }
    return session;
}

neph_result neph_batches_request(void *owner, neph_peer *peer, const neph_frame *frame)
{
    neph_node *node = owner;
    neph_batches_follow_commits(node);
    neph_wire_batch_request_t request;
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(batch_request, &request), frame->body));
    combiner_session *session = session_of(node, peer);
    NEPH_REQUIRE(session, NEPH_ERR_MEMORY);
    const neph_document *document = neph_chain_find(&node->ledger.chain, request.document);
    neph_wire_refusal_t why = {0};
    why.result = check_request(node, session, &request, document, &why);
    if (why.result != NEPH_OK) {
        neph_mesh_send(node->mesh, peer, NEPH_WIRE_REFUSAL, frame->tag, NEPH_WIRE(refusal, &why));
        return NEPH_OK;
    }

    const neph_scheme *scheme = neph_scheme_by_id(request.scheme);
    const uint64_t timeout_ms =
        request.accountable ? NEPH_EXCHANGE_TIMEOUT_MS : NEPH_BATCH_TIMEOUT_MS;
    held_batch *open = malloc(sizeof *open);
    NEPH_REQUIRE(open, NEPH_ERR_MEMORY);
    *open = (held_batch){.next = session->batches,
                         .number = request.batch,
                         .tag = frame->tag,
                         .with_points = request.with_points,
                         .document = document,
                         .scheme = scheme,
                         .accountable = request.accountable ? scheme->quorum->accountable : NULL,
                         .count = request.count,
                         .unspent = request.count,
                         .expiry_ms = node->step.now.steady_ms + NEPH_SLOT_LIFE_MS,
                         .deadline_ms = node->step.now.steady_ms + timeout_ms};
    session->batches = open;
    if (request.urgent)
        session->active_until_ms = node->step.now.steady_ms + ACTIVE_MS;
    /* A batch request that crossed the commit is released and given again, so a hold may begin
     * anew. An accountable batch takes it over from an ordinary one, which may well be spoiled. */
    if (!session->held_for || (open->accountable && !session->held_for->accountable)) {
        session->held_for = request.urgent ? open : NULL;
        session->hold_until_ms = request.urgent ? session->longest_hold_ms : 0;
    }

    why.result = open_batch(node, session, open, &request, frame->body);
    if (why.result == NEPH_OK)
        why.result = add_early_masks(node, session, open, &why);
    if (why.result != NEPH_OK)
        fail(node, session, open, &why);
    return NEPH_OK;
}

/* An attacker may hold any member's older link keys. Dealing in the names of all the others, it
 * would choose the masks that hide this node's share. */
static bool is_from_entry(const neph_node *node, const neph_peer *peer)
{
    neph_link_key entry;
    return !peer->outdated && neph_roster_entry(&entry, node->ledger.roster, peer->node) &&
           neph_identity_equal(&entry.key, &peer->link_key.key);
}

neph_result neph_batches_masks(void *owner, neph_peer *peer, const neph_frame *frame)
{
    neph_node *node = owner;
    neph_batches_follow_commits(node);
    neph_wire_masks_t masks;
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(masks, &masks), frame->body));
    if (!is_from_entry(node, peer))
        return NEPH_OK;
    for (combiner_session *session = node->sessions; session; session = session->next)
        for (held_batch *open = session->batches; open; open = open->next) {
            if (!neph_id_equal(open->hash, masks.batch_hash) ||
                !neph_nodes_has(&open->awaited, peer->node))
                continue;
            const neph_wire_refusal_t why =
                neph_blame(add_masks(node, session, open, peer->node, &masks), peer->node);
            if (why.result != NEPH_OK)
                fail(node, session, open, &why);
            return NEPH_OK;
        }
    return neph_inbox_put(&node->early_masks, &node->step, masks.batch_hash, peer->node, frame);
}

neph_result neph_batches_points(void *owner, neph_peer *peer, const neph_frame *frame)
{
    neph_node *node = owner;
    neph_batches_follow_commits(node);
    neph_wire_ask_points_t asked;
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(ask_points, &asked), frame->body));
    const held_batch *from = find(peer->own, asked.batch);
    NEPH_REQUIRE(from && from->ready && (uint64_t)asked.first + asked.count <= from->count,
                 NEPH_ERR_SLOT);
    NEPH_SCOPED_BUFFER(w);
    for (size_t n = 0; n < asked.count; n++) {
        const uint8_t *own = points_of(from, asked.first + n);
        NEPH_REQUIRE(own, NEPH_ERR_SLOT);
        NEPH_TRY(neph_buffer_append(&w, NEPH_SPAN(own, points_size(from))));
    }
    const neph_wire_points_t points = {asked.batch, asked.first, neph_buffer_span(&w)};
    neph_mesh_send(node->mesh, peer, NEPH_WIRE_POINTS, frame->tag, NEPH_WIRE(points, &points));
    return NEPH_OK;
}

neph_result neph_batches_release(void *owner, neph_peer *peer, const neph_frame *frame)
{
    (void)owner;
    neph_wire_release_t release;
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(release, &release), frame->body));
    held_batch *released = find(peer->own, release.batch);
    if (released)
        drop(peer->own, released);
    return NEPH_OK;
}

void neph_batches_take(neph_taken_slot *taken, neph_node *node, const neph_peer *peer,
                       const neph_wire_ask_partial_t *ask)
{
    neph_batches_follow_commits(node);
    combiner_session *session = peer->own;
    held_batch *from = find(session, ask->batch);
    if (session)
        session->active_until_ms = node->step.now.steady_ms + ACTIVE_MS;
    if (!from || !from->ready || node->step.now.steady_ms >= from->expiry_ms ||
        ask->slot >= from->count || !points_of(from, ask->slot))
        return;
    *taken = (neph_taken_slot){.scheme = from->scheme,
                               .accountable = from->accountable,
                               .size = from->slot_size,
                               .document = from->document,
                               .use = {.slot = slot_at(from, ask->slot),
                                       .number = ask->slot,
                                       .quorum = from->quorum,
                                       .transcript = from->transcript,
                                       .joined_points = ask->joined_points}};
    from->unspent--;
}

void neph_taken_slot_wipe(neph_taken_slot *taken)
{
    if (taken->scheme)
        neph_wipe(taken->use.slot, taken->size);
}

static void time_out(neph_node *node, combiner_session *session, held_batch *open)
{
    neph_wire_refusal_t why = {.result = NEPH_ERR_TIMEOUT};
    NEPH_NODES_PUT(why.nodes, &open->awaited);
    fail(node, session, open, &why);
}

uint64_t neph_batches_tick(neph_node *node)
{
    neph_batches_follow_commits(node);
    neph_inbox_expire(&node->early_masks, &node->step);
    uint64_t hold_until_ms = 0;
    for (combiner_session *session = node->sessions; session; session = session->next) {
        for (held_batch *each = session->batches, *next; each; each = next) {
            next = each->next;
            if (each->unspent == 0)
                drop(session, each);
            else if (neph_step_due(&node->step, each->expiry_ms))
                erase(node, session, each);
            else if (!each->ready && neph_step_due(&node->step, each->deadline_ms))
                time_out(node, session, each);
        }
        if (session->hold_until_ms > hold_until_ms)
            hold_until_ms = session->hold_until_ms;
    }
    return hold_until_ms;
}

void neph_batches_peer_left(neph_node *node, neph_peer *peer)
{
    combiner_session *session = peer->own, **at = &node->sessions;
    if (!session)
        return;
    while (session->batches)
        drop(session, session->batches);
    while (*at != session)
        at = &(*at)->next;
    *at = session->next;
    peer->own = NULL;
    free(session);
}
