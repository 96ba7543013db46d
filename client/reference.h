/* The reference file: a PEM block that stands where a private key would, and holds no secret.
 *
 * Its body is one byte of format version, the key's id, and the key's name. The name finds the
 * key, and the id makes sure that it is still the same one. */
#ifndef NEPH_CLIENT_REFERENCE_H
#define NEPH_CLIENT_REFERENCE_H

#include "base/bytes.h"
#include "client/nephele.h"

#define NEPH_REFERENCE_LABEL "NEPHELE KEY REFERENCE"

typedef struct neph_reference {
    uint8_t id[NEPH_KEY_ID_SIZE];
    char name[NEPH_KEY_NAME_MAX + 1];
} neph_reference;

NEPH_CHECK neph_result neph_reference_encode(neph_buffer *body, const neph_key *key);
NEPH_CHECK neph_result neph_reference_decode(neph_reference *reference, neph_span body,
                                             neph_error *error);

#endif
