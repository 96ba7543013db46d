/* A request for the use of a key, on its way to the nodes. */
#ifndef NEPH_CLIENT_PETITION_H
#define NEPH_CLIENT_PETITION_H

#include "client/line.h"

typedef struct neph_petition {
    neph_client *client;
    neph_wire_request_t request;
    uint8_t sent[NEPH_MAX_REQUEST]; /* as it was last MACed */
    size_t sent_size;
} neph_petition;

/* Sets the client, the key and a fresh nonce. The caller sets what is asked. */
NEPH_CHECK neph_result neph_petition_begin(neph_petition *petition, neph_client *client,
                                           const neph_key *key);

/* Appends the body of its frame, with a MAC for each node. */
NEPH_CHECK neph_result neph_petition_write(neph_buffer *body, neph_petition *petition);

/* A question's `send`, for a context that starts with a petition. */
neph_result neph_petition_send(void *context, neph_connection *connection, uint64_t tag);

#endif
