#include "client/petition.h"

#include <string.h>

/* The tags and lengths of two fields. */
#define FRAMING 8

neph_result neph_petition_begin(neph_petition *petition, neph_client *client, const neph_key *key)
{
    neph_wire_request_t *request = &petition->request;
    petition->client = client;
    neph_id_copy(request->client, neph_self_id(client->config.self));
    neph_id_copy(request->key, key->id);
    return neph_random_fill(&neph_system_random, request->nonce, sizeof request->nonce);
}

/* A retry keeps its nonce, and its bytes while they are good, so that a limit charges it once. */
neph_result neph_petition_write(neph_buffer *body, neph_petition *petition)
{
    neph_wire_request_t *request = &petition->request;
    const neph_client_config *config = &petition->client->config;
    const uint64_t now = neph_wall_ms();
    if (request->expiry_ms < now + NEPH_REQUEST_LIFE_MS / 2)
        request->expiry_ms = now + NEPH_REQUEST_LIFE_MS;
    request->document_version = config->chain.head->body.version;

    NEPH_SCOPED_BUFFER(encoded);
    NEPH_SCOPED_BUFFER(macs);
    NEPH_TRY(neph_buffer_reserve(&encoded, NEPH_MAX_REQUEST));
    NEPH_TRY(neph_wire_encode(&encoded, NEPH_WIRE(request, request)));
    NEPH_REQUIRE(encoded.size <= sizeof petition->sent, NEPH_ERR_TOO_LARGE);
    memcpy(petition->sent, encoded.data, encoded.size);
    petition->sent_size = encoded.size;
    NEPH_TRY(neph_macs_write(&macs, &petition->client->macs, &config->chain, config->self,
                             neph_buffer_span(&encoded)));
    const neph_wire_sign_t message = {neph_buffer_span(&encoded), neph_buffer_span(&macs)};
    NEPH_TRY(neph_buffer_reserve(body, encoded.size + macs.size + FRAMING));
    return neph_wire_encode(body, NEPH_WIRE(sign, &message));
}

neph_result neph_petition_send(void *context, neph_connection *connection, uint64_t tag)
{
    neph_petition *petition = context;
    NEPH_SCOPED_BUFFER(body);
    NEPH_TRY(neph_petition_write(&body, petition));
    const bool signs = neph_request_use(&petition->request) == NEPH_WIRE_KEY_USE_SIGN;
    neph_connection_send_bytes(connection, signs ? NEPH_WIRE_SIGN : NEPH_WIRE_AGREE, tag,
                               neph_buffer_span(&body));
    return NEPH_OK;
}
