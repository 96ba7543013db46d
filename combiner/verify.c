#include "combiner/verify.h"

#include <string.h>

/* A key gets its table once it has been used as often as the table costs, and loses it after as
 * many turns at paying. So no pattern of requests makes tables cost more than they could save. */
#define FULL_CREDIT NEPH_VERIFIER_TABLE_COST

typedef struct neph_kept_verifier kept_verifier;

void neph_verifiers_free(neph_verifiers *verifiers)
{
    for (size_t n = 0; n < NEPH_KEPT_VERIFIERS; n++)
        neph_verifier_free(verifiers->kept[n].verifier);
    memset(verifiers, 0, sizeof *verifiers);
}

static kept_verifier *find(neph_verifiers *verifiers, const neph_curve *curve,
                           const uint8_t *public_key)
{
    for (size_t n = 0; n < NEPH_KEPT_VERIFIERS; n++) {
        kept_verifier *kept = &verifiers->kept[n];
        if (kept->curve == curve && kept->public_key[1] == public_key[1] &&
            memcmp(kept->public_key, public_key, curve->point_size) == 0)
            return kept;
    }
    return NULL;
}

/* Takes the verifier, and keeps it if the one whose turn it is has run out of credit. */
static void offer(neph_verifiers *verifiers, const neph_curve *curve, const uint8_t *public_key,
                  neph_verifier *verifier)
{
    kept_verifier *kept = &verifiers->kept[verifiers->turn++ % NEPH_KEPT_VERIFIERS];
    if (kept->credit > 0) {
        kept->credit--;
        neph_verifier_free(verifier);
        return;
    }
    neph_verifier_free(kept->verifier);
    *kept = (kept_verifier){.curve = curve, .verifier = verifier, .credit = 1};
    memcpy(kept->public_key, public_key, curve->point_size);
}

neph_result neph_verifiers_check(neph_verifiers *verifiers, const neph_curve *curve,
                                 const uint8_t *public_key, neph_span digest,
                                 neph_signature *signature)
{
    kept_verifier *kept = find(verifiers, curve, public_key);
    if (kept) {
        /* Without memory for a table the key goes on as it was, and earns it again. */
        if (kept->credit < FULL_CREDIT && ++kept->credit == FULL_CREDIT &&
            neph_verifier_precompute(kept->verifier) != NEPH_OK)
            kept->credit = 0;
        return neph_verifier_check(kept->verifier, digest, signature);
    }
    neph_verifier *verifier;
    NEPH_TRY(neph_verifier_new(&verifier, curve, NEPH_SPAN(public_key, curve->point_size)));
    const neph_result result = neph_verifier_check(verifier, digest, signature);
    offer(verifiers, curve, public_key, verifier);
    return result;
}
