/* The certificate that a party shows in TLS. It is self-signed, for a fresh Ed25519 key, and has
 * one extension, in which an identity signs that key. Its names and dates mean nothing. */
#ifndef NEPH_PROTOCOL_CREDENTIAL_H
#define NEPH_PROTOCOL_CREDENTIAL_H

#include "protocol/identity.h"

#define NEPH_CREDENTIAL_FORMAT 1

/* Fills in and signs an empty certificate. */
NEPH_CHECK neph_result neph_credential_make(X509 *certificate, EVP_PKEY *key,
                                            const neph_self *self);

/* The identity that has signed the certificate's key. The handshake proves the rest: that the peer
 * holds that key. */
NEPH_CHECK neph_result neph_credential_check(neph_identity *identity, const X509 *certificate,
                                             neph_error *error);

#endif
