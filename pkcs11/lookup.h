/* Asking the cluster which keys there are. Each function adds to a list of neph_p11_pair. */
#ifndef NEPH_PKCS11_LOOKUP_H
#define NEPH_PKCS11_LOOKUP_H

#include "pkcs11/module.h"
#include "pkcs11/object.h"
#include "pkcs11/template.h"

typedef struct neph_p11_lookup {
    const neph_p11_setup *setup;
    bool with_chains; /* also note their certificates: a round trip for each key that has any */
    neph_buffer *pairs;
} neph_p11_lookup;

/* Whether the template has a label or an id; and the key with it, if any, in one round trip. */
bool neph_p11_template_names_key(neph_p11_template template);
NEPH_CHECK CK_RV neph_p11_lookup_named(const neph_p11_lookup *lookup, neph_p11_template template);

NEPH_CHECK CK_RV neph_p11_lookup_all(const neph_p11_lookup *lookup);

/* Notes the certificates that the cluster has for a key now. */
NEPH_CHECK CK_RV neph_p11_lookup_chain(neph_client *client, neph_p11_pair *pair);

#endif
