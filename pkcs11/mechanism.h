/* The mechanisms that the token offers. Every list of them is made from this one. */
#ifndef NEPH_PKCS11_MECHANISM_H
#define NEPH_PKCS11_MECHANISM_H

#include "pkcs11/cryptoki.h"

#define NEPH_P11_MECHANISM_COUNT 8

typedef struct neph_p11_mechanism {
    CK_MECHANISM_TYPE type;
    CK_FLAGS functions; /* CKF_SIGN and the like */
    const char *hash;   /* OpenSSL's name, or NULL if the input is a digest already */
} neph_p11_mechanism;

/* The entry for a caller's mechanism, which must offer `function` and have a parameter of the right
 * size. */
NEPH_CHECK CK_RV neph_p11_mechanism_read(const neph_p11_mechanism **entry,
                                         const CK_MECHANISM *mechanism, CK_FLAGS function);

/* Writes the mechanisms that offer any of `functions`, and returns their number. */
size_t neph_p11_mechanisms_list(CK_MECHANISM_TYPE types[NEPH_P11_MECHANISM_COUNT],
                                CK_FLAGS functions);

#endif
