/* The forms of a signature, and what a call costs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/e2e/pkcs11/driver.h"

void scenario_lengths(void)
{
    CK_BYTE digest[65] = {7}, signature[NEPH_SIGNATURE_MAX];
    for (size_t size = 20; size <= 64; size++)
        EXPECT(CKR_OK, sign_random(session, size, signature));

    const uint64_t before = traffic_so_far().requests;
    CK_ULONG needed = 0;
    OK(C_SignInit(session, &ecdsa, private_key));
    OK(C_Sign(session, digest, 32, NULL, &needed));
    CK_ULONG size = needed - 1;
    GIVES(CKR_BUFFER_TOO_SMALL, C_Sign(session, digest, 32, signature, &size));
    EXPECT(needed, size);
    EXPECT(before, traffic_so_far().requests);

    CK_BYTE *exact = malloc(needed);
    OK(C_Sign(session, digest, 32, exact, &size));
    EXPECT(before + 1, traffic_so_far().requests);
    print_signature(NEPH_SPAN(digest, 32), NEPH_SPAN(exact, size));
    free(exact);

    OK(C_SignInit(session, &ecdsa, private_key));
    GIVES(CKR_DATA_LEN_RANGE, C_Sign(session, digest, 65, signature, &size));
}

/* Each has a leading zero once in 256 times, so the bound is reached about once in 10^13 runs. */
void scenario_zeros(void)
{
    bool short_r = false, short_s = false;
    for (int n = 0; n < 8000 && !(short_r && short_s); n++) {
        CK_BYTE signature[NEPH_SIGNATURE_MAX];
        EXPECT(CKR_OK, sign_random(session, 32, signature));
        short_r |= signature[0] == 0;
        short_s |= signature[32] == 0;
    }
}

static void sign_and_verify(CK_MECHANISM *mechanism)
{
    CK_BYTE text[] = "thirty-two bytes, or any message", signature[NEPH_SIGNATURE_MAX];
    CK_ULONG size = sizeof signature;
    OK(C_SignInit(session, mechanism, private_key));
    OK(C_Sign(session, text, 32, NULL, &size));
    OK(C_Sign(session, text, 32, signature, &size));
    print_signature(NEPH_SPAN(text, 32), NEPH_SPAN(signature, size));
    OK(C_VerifyInit(session, mechanism, public_key));
    OK(C_VerifyUpdate(session, text, 9));
    OK(C_VerifyUpdate(session, text + 9, 23));
    OK(C_VerifyFinal(session, signature, size));

    OK(C_SignInit(session, mechanism, private_key));
    OK(C_SignUpdate(session, text, 5));
    OK(C_SignUpdate(session, NULL, 0));
    OK(C_SignUpdate(session, text + 5, 27));
    OK(C_SignFinal(session, NULL, &size));
    GIVES(CKR_BUFFER_TOO_SMALL, C_SignFinal(session, signature, &(CK_ULONG){1}));
    OK(C_SignFinal(session, signature, &size));
    print_signature(NEPH_SPAN(text, 32), NEPH_SPAN(signature, size));
    OK(C_VerifyInit(session, mechanism, public_key));
    OK(C_Verify(session, text, 32, signature, size));

    text[0] ^= 1;
    OK(C_VerifyInit(session, mechanism, public_key));
    GIVES(CKR_SIGNATURE_INVALID, C_Verify(session, text, 32, signature, size));
}

void scenario_hashing(void)
{
    const CK_MECHANISM_TYPE types[] = {CKM_ECDSA,        CKM_ECDSA_SHA1,   CKM_ECDSA_SHA224,
                                       CKM_ECDSA_SHA256, CKM_ECDSA_SHA384, CKM_ECDSA_SHA512};
    for (size_t n = 0; n < NEPH_COUNT(types); n++)
        sign_and_verify(&(CK_MECHANISM){types[n], NULL, 0});
}

static void print_cost(const char *what, CK_ATTRIBUTE *attributes, CK_ULONG count)
{
    CK_OBJECT_HANDLE object;
    const traffic before = traffic_so_far();
    const CK_ULONG found = search(attributes, count, &object);
    const traffic after = traffic_so_far();
    printf("%s %lu %lu %lu\n", what, found, (CK_ULONG)(after.requests - before.requests),
           (CK_ULONG)(after.received - before.received));
}

void scenario_cost(void)
{
    CK_BYTE id[NEPH_KEY_ALIAS_MAX];
    CK_ATTRIBUTE by_id = {CKA_ID, id, sizeof id};
    OK(C_GetAttributeValue(session, private_key, &by_id, 1));
    const CK_ATTRIBUTE private = NUMBER(CKA_CLASS, CKO_PRIVATE_KEY);
    print_cost("label", TEMPLATE(private, {CKA_LABEL, label, strlen(label)}));
    print_cost("id", TEMPLATE(private, by_id));
    print_cost("vendor", TEMPLATE(NUMBER(CKA_CLASS, CKO_VENDOR_DEFINED + 1)));
    print_cost("all", TEMPLATE(private));
    print_cost("certificates", TEMPLATE(NUMBER(CKA_CLASS, CKO_CERTIFICATE)));
    print_cost("issuer", TEMPLATE(NUMBER(CKA_CLASS, CKO_CERTIFICATE), BYTES(CKA_SUBJECT, "0\0")));
}
