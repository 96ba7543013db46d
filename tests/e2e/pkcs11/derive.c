/* C_DeriveKey. The key agrees with its own public half, so that no second key is needed. */
#include <string.h>

#include "tests/e2e/pkcs11/driver.h"

static CK_ECDH1_DERIVE_PARAMS params = {.kdf = CKD_NULL};
static CK_MECHANISM ecdh = {CKM_ECDH1_DERIVE, &params, sizeof params};

static neph_span read_bytes(CK_BYTE room[128], CK_OBJECT_HANDLE object, CK_ATTRIBUTE_TYPE type)
{
    CK_ATTRIBUTE attribute = {type, room, 128};
    OK(C_GetAttributeValue(session, object, &attribute, 1));
    return NEPH_SPAN(room, attribute.ulValueLen);
}

static void aim_at(const uint8_t *point, size_t size)
{
    params.pPublicData = (CK_BYTE *)point;
    params.ulPublicDataLen = size;
}

static void refusals(CK_BYTE *point, size_t size)
{
    CK_OBJECT_HANDLE secret;
    aim_at(point, size);
#define REFUSES(code, ...) \
    GIVES(code, C_DeriveKey(session, &ecdh, private_key, TEMPLATE(__VA_ARGS__), &secret))
    REFUSES(CKR_ATTRIBUTE_VALUE_INVALID, FLAG(CKA_TOKEN, true));
    REFUSES(CKR_ATTRIBUTE_VALUE_INVALID, NUMBER(CKA_VALUE_LEN, 49));
    REFUSES(CKR_ATTRIBUTE_VALUE_INVALID, BYTES(CKA_VALUE_LEN, "1"));
    REFUSES(CKR_TEMPLATE_INCONSISTENT, NUMBER(CKA_CLASS, CKO_PRIVATE_KEY));
    REFUSES(CKR_ATTRIBUTE_TYPE_INVALID, BYTES(CKA_VALUE, "chosen"));
    GIVES(CKR_ARGUMENTS_BAD, C_DeriveKey(session, &ecdh, private_key, NULL, 0, NULL));
    GIVES(CKR_KEY_HANDLE_INVALID, C_DeriveKey(session, &ecdh, 9999, NULL, 0, &secret));
    GIVES(CKR_KEY_TYPE_INCONSISTENT, C_DeriveKey(session, &ecdh, public_key, NULL, 0, &secret));
    GIVES(CKR_MECHANISM_INVALID, C_DeriveKey(session, &ecdsa, private_key, NULL, 0, &secret));
    CK_MECHANISM bare = {CKM_ECDH1_DERIVE, NULL, sizeof params};
    GIVES(CKR_MECHANISM_PARAM_INVALID, C_DeriveKey(session, &bare, private_key, NULL, 0, &secret));

    const CK_ECDH1_DERIVE_PARAMS wrong[] = {
        {CKD_SHA1_KDF, 0, NULL, size, point}, {CKD_NULL, 1, point, size, point},
        {CKD_NULL, 0, NULL, size, NULL},      {CKD_NULL, 0, NULL, 0, point},
        {CKD_NULL, 0, NULL, size - 1, point}, {CKD_NULL, 0, NULL, 1, (CK_BYTE[]){0}},
    };
    for (size_t n = 0; n < NEPH_COUNT(wrong); n++) {
        params = wrong[n];
        REFUSES(CKR_MECHANISM_PARAM_INVALID, FLAG(CKA_TOKEN, false));
    }
    aim_at(point, size);
    point[size - 1] ^= 1;
    REFUSES(CKR_MECHANISM_PARAM_INVALID, FLAG(CKA_TOKEN, false));
    point[size - 1] ^= 1;
#undef REFUSES
    EXPECT(0, search(TEMPLATE(NUMBER(CKA_CLASS, CKO_SECRET_KEY)), &secret));
}

static void lifetimes(void)
{
    CK_OBJECT_HANDLE hidden, lent, found;
    CK_ATTRIBUTE value = {CKA_VALUE, NULL, 0};
    OK(C_DeriveKey(session, &ecdh, private_key, TEMPLATE(FLAG(CKA_SENSITIVE, true)), &hidden));
    GIVES(CKR_ATTRIBUTE_SENSITIVE, C_GetAttributeValue(session, hidden, &value, 1));
    GIVES(CKR_ACTION_PROHIBITED,
          C_SetAttributeValue(session, hidden, TEMPLATE(FLAG(CKA_SENSITIVE, false))));
    GIVES(CKR_KEY_HANDLE_INVALID, C_SignInit(session, &ecdsa, hidden));

    const CK_SESSION_HANDLE other = open_session();
    OK(C_DeriveKey(other, &ecdh, private_key, TEMPLATE(BYTES(CKA_LABEL, "lent")), &lent));
    EXPECT(1, search(TEMPLATE(BYTES(CKA_LABEL, "lent")), &found));
    EXPECT(lent, found);
    OK(C_CloseSession(other));
    GIVES(CKR_OBJECT_HANDLE_INVALID, C_GetAttributeValue(session, lent, &value, 1));
    OK(C_DestroyObject(session, hidden));
    GIVES(CKR_OBJECT_HANDLE_INVALID, C_DestroyObject(session, hidden));
}

/* Prints each form of the point with the secret that it gave, the last cut to 16 bytes. */
void scenario_derive(void)
{
    CK_BYTE der[128], compressed[128], room[128];
    const neph_span wrapped = read_bytes(der, public_key, CKA_EC_POINT);
    const neph_span bare = NEPH_SPAN(der + 2, wrapped.size - 2);
    refusals(der + 2, bare.size);
    lifetimes();

    memcpy(compressed, bare.data, bare.size);
    compressed[0] = 2 | (bare.data[bare.size - 1] & 1);
    const neph_span forms[] = {bare, wrapped, NEPH_SPAN(compressed, 1 + bare.size / 2), bare};
    for (size_t n = 0; n < NEPH_COUNT(forms); n++) {
        CK_OBJECT_HANDLE secret;
        aim_at(forms[n].data, forms[n].size);
        OK(C_DeriveKey(session, &ecdh, private_key, &NUMBER(CKA_VALUE_LEN, 16),
                       n + 1 == NEPH_COUNT(forms), &secret));
        print_signature(forms[n], read_bytes(room, secret, CKA_VALUE));
    }
}
