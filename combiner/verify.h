/* Checks signatures before their release. The busiest keys get a table, which makes that twice
 * as fast on P-256; all the tables together stay under 10 MB. */
#ifndef NEPH_COMBINER_VERIFY_H
#define NEPH_COMBINER_VERIFY_H

#include "threshold/ecdsa.h"

#define NEPH_KEPT_VERIFIERS 64

/* All zeros is empty. */
typedef struct neph_verifiers {
    struct neph_kept_verifier {
        const neph_curve *curve;
        uint8_t public_key[NEPH_MAX_POINT_SIZE];
        neph_verifier *verifier;
        uint32_t credit; /* its uses, less its turns at paying for a key that found no room */
    } kept[NEPH_KEPT_VERIFIERS];
    size_t turn;
} neph_verifiers;

void neph_verifiers_free(neph_verifiers *verifiers);

/* As neph_verifier_check. */
NEPH_CHECK neph_result neph_verifiers_check(neph_verifiers *verifiers, const neph_curve *curve,
                                            const uint8_t *public_key, neph_span digest,
                                            neph_signature *signature);

#endif
