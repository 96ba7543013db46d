#include "node/core/requests.h"

#include <stdlib.h>

#include "node/core/batches.h"
#include "protocol/request.h"

/* Saves the key agreement on each request. Whether the client is still welcome is the ledger's to
 * say, every time. */
typedef struct known_client {
    uint8_t id[NEPH_HASH_SIZE];
    neph_mac_key *mac_key;
} known_client;

static void free_client(void *item)
{
    known_client *client = item;
    neph_mac_key_free(client->mac_key);
    free(client);
}

void neph_requests_free(neph_node *node)
{
    neph_table_free(&node->clients, free_client);
}

static neph_result meet_client(known_client **out, neph_node *node,
                               const uint8_t id[NEPH_HASH_SIZE])
{
    neph_identity identity;
    NEPH_TRY(neph_ledger_client(&node->ledger, id, &identity));
    known_client *client = calloc(1, sizeof *client);
    NEPH_REQUIRE(client, NEPH_ERR_MEMORY);
    neph_id_copy(client->id, id);
    neph_result result = neph_mac_key_derive(&client->mac_key, &node->ledger.chain, node->self,
                                             &identity, neph_self_identity(node->self));
    if (result == NEPH_OK)
        result = neph_table_insert(&node->clients, client);
    if (result == NEPH_OK)
        *out = client;
    else
        free_client(client);
    return result;
}

static neph_result authenticate(neph_wire_request_t *request, neph_node *node, neph_span bytes,
                                const uint8_t mac[NEPH_MAC_SIZE])
{
    NEPH_REQUIRE(neph_request_parse(request, bytes) == NEPH_OK, NEPH_ERR_ARGUMENT);
    known_client *client = neph_table_find(&node->clients, request->client);
    if (!client)
        NEPH_TRY(meet_client(&client, node, request->client));
    NEPH_TRY(neph_mac_check(client->mac_key, bytes, mac));
    const uint64_t now_ms = node->step.now.wall_ms;
    NEPH_REQUIRE(request->expiry_ms > now_ms && request->expiry_ms - now_ms <= NEPH_MAX_EXPIRY_MS,
                 NEPH_ERR_EXPIRED);
    return NEPH_OK;
}

/* The tweak comes from the MACed path and the certified chain code. One that the combiner chose
 * would give it signatures under keys related to this one as it pleased. */
static neph_result derive(neph_derived_key *derived, const neph_curve *curve, const neph_leaf *leaf,
                          neph_span path)
{
    NEPH_REQUIRE(curve == &neph_secp256k1, NEPH_ERR_PATH);
    uint32_t steps[NEPH_MAX_PATH_STEPS];
    for (size_t i = 0; i < path.size / 4; i++)
        steps[i] = (uint32_t)neph_integer_read(path.data + 4 * i, 4);
    return neph_bip32_derive(derived, leaf->public_key, leaf->chain_code, steps, path.size / 4);
}

static neph_result answer(neph_partial *partial, neph_node *node,
                          const neph_wire_ask_partial_t *ask, const neph_wire_request_t *request,
                          const neph_ledger_key *key, neph_taken *taken)
{
    const neph_version *version = key->version;
    NEPH_REQUIRE(taken->document == version->document && taken->quorum->curve == version->curve,
                 NEPH_ERR_SLOT);
    const neph_leaf leaf = neph_version_leaf(version, key->index);
    neph_binding binding = {.cluster = neph_chain_cluster(&node->ledger.chain),
                            .transcript = taken->transcript,
                            .run_hash = version->hash,
                            .slot_number = ask->slot,
                            .w = ask->nonce_polynomial,
                            .public_key = leaf.public_key,
                            .request = ask->request,
                            .digest = request->digest};
    neph_derived_key derived = {0};
    if (request->path.size > 0) {
        NEPH_TRY(derive(&derived, version->curve, &leaf, request->path));
        binding.public_key = NEPH_SPAN_OF(derived.public_key);
    }

    const neph_scalar *share = NULL;
    NEPH_TRY(neph_resharing_use_share(&node->resharing, key, &share));
    NEPH_SCOPED_SCALAR(d);
    neph_scalar_add(version->curve, &d, share, &derived.tweak);
    const neph_result result = neph_slot_answer(&taken->slot, partial, taken->quorum,
                                                neph_mesh_own_node(node->mesh), &d, &binding);
    return result == NEPH_ERR_MALFORMED ? NEPH_ERR_NONCE_POINT : result;
}

static void send_partial(neph_node *node, neph_peer *peer, uint64_t tag, const neph_curve *curve,
                         const neph_partial *partial)
{
    uint8_t v[NEPH_MAX_SCALAR_SIZE], s[NEPH_MAX_SCALAR_SIZE];
    neph_scalar_write(curve, v, &partial->v);
    neph_scalar_write(curve, s, &partial->s);
    const neph_wire_partial_t message = {.v = NEPH_SPAN(v, curve->scalar_size),
                                         .s = NEPH_SPAN(s, curve->scalar_size),
                                         .nonce_point =
                                             NEPH_SPAN(partial->nonce_point, curve->point_size)};
    neph_mesh_send(node->mesh, peer, NEPH_WIRE_PARTIAL, tag, NEPH_WIRE(partial, &message));
    node->signatures++;
}

static void refuse_version(neph_node *node, neph_peer *peer, uint64_t tag,
                           const neph_version *current)
{
    const neph_wire_refusal_t refusal = {.result = NEPH_ERR_VERSION,
                                         .number = current->header.number,
                                         .hash = NEPH_SPAN_OF(current->hash)};
    neph_mesh_send(node->mesh, peer, NEPH_WIRE_REFUSAL, tag, NEPH_WIRE(refusal, &refusal));
}

neph_result neph_requests_sign(void *owner, neph_peer *peer, const neph_frame *frame)
{
    neph_node *node = owner;
    neph_wire_ask_partial_t ask;
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(ask_partial, &ask), frame->body));
    /* The slot goes first, so that no refusal below can leave it to be asked for again. */
    NEPH_CLEANUP(neph_taken_wipe) neph_taken taken = {0};
    const neph_result has_slot = neph_batches_take(&taken, node, peer, ask.batch, ask.slot);

    neph_wire_request_t request;
    NEPH_TRY(authenticate(&request, node, ask.request, ask.mac));
    const neph_ledger_key *key = neph_ledger_key_by_id(&node->ledger, request.key);
    NEPH_TRY(neph_ledger_permits(&node->ledger, request.client, key, NEPH_WIRE_KEY_USE_SIGN));
    if (!neph_id_equal(ask.version, key->version->hash)) {
        refuse_version(node, peer, frame->tag, key->version);
        return NEPH_OK;
    }
    NEPH_TRY(has_slot);

    neph_partial partial;
    NEPH_TRY(answer(&partial, node, &ask, &request, key, &taken));
    send_partial(node, peer, frame->tag, key->version->curve, &partial);
    return NEPH_OK;
}
