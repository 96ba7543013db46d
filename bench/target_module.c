/* A PKCS#11 module, with a session for each thread and single-part CKM_ECDSA, as servers use it. */
#include <dlfcn.h>
#include <p11-kit-1/p11-kit/pkcs11.h>
#include <stdio.h>
#include <string.h>

#include "bench/reference.h"

#define MAX_SLOTS 64

static CK_FUNCTION_LIST *module;
static CK_SLOT_ID slot;
static CK_OBJECT_HANDLE private_key;

static const char *describe(CK_RV result)
{
    static _Thread_local char text[40];
    (void)snprintf(text, sizeof text, "PKCS#11 error 0x%lx", result);
    return text;
}

static void succeed(CK_RV result, const char *function)
{
    demand(result == CKR_OK, function, describe(result));
}

static void *open_session(void)
{
    CK_SESSION_HANDLE *session = must_resize(NULL, 1, sizeof *session);
    succeed(module->C_OpenSession(slot, CKF_SERIAL_SESSION, NULL, NULL, session), "C_OpenSession");
    return session;
}

static const char *sign(void *session, size_t key, const uint8_t digest[DIGEST_SIZE],
                        uint8_t signature[MAX_RAW_SIGNATURE])
{
    (void)key;
    const CK_SESSION_HANDLE handle = *(CK_SESSION_HANDLE *)session;
    CK_MECHANISM mechanism = {CKM_ECDSA, NULL, 0};
    CK_ULONG size = MAX_RAW_SIGNATURE;
    CK_RV result = module->C_SignInit(handle, &mechanism, private_key);
    if (result == CKR_OK)
        result = module->C_Sign(handle, (CK_BYTE *)digest, DIGEST_SIZE, signature, &size);
    return result == CKR_OK ? NULL : describe(result);
}

static CK_OBJECT_HANDLE find(CK_SESSION_HANDLE session, CK_OBJECT_CLASS class, const char *label)
{
    CK_ATTRIBUTE template[] = {{CKA_CLASS, &class, sizeof class},
                               {CKA_LABEL, (char *)label, strlen(label)}};
    CK_OBJECT_HANDLE object;
    CK_ULONG count;
    succeed(module->C_FindObjectsInit(session, template, 2), "C_FindObjectsInit");
    succeed(module->C_FindObjects(session, &object, 1, &count), "C_FindObjects");
    succeed(module->C_FindObjectsFinal(session), "C_FindObjectsFinal");
    return count == 1 ? object : CK_INVALID_HANDLE;
}

static EVP_PKEY *read_public_key(CK_SESSION_HANDLE session, const char *label)
{
    uint8_t curve[32], point[160];
    CK_ATTRIBUTE values[] = {{CKA_EC_PARAMS, curve, sizeof curve},
                             {CKA_EC_POINT, point, sizeof point}};
    succeed(module->C_GetAttributeValue(session, find(session, CKO_PUBLIC_KEY, label), values, 2),
            "C_GetAttributeValue");
    const uint8_t *curve_der = curve, *point_der = point;
    ASN1_OBJECT *name = d2i_ASN1_OBJECT(NULL, &curve_der, (long)values[0].ulValueLen);
    ASN1_OCTET_STRING *bare = d2i_ASN1_OCTET_STRING(NULL, &point_der, (long)values[1].ulValueLen);
    demand(name && bare, label, "its public key is not in DER");
    EVP_PKEY *key = reference_public_key(OBJ_obj2nid(name), ASN1_STRING_get0_data(bare),
                                         (size_t)ASN1_STRING_length(bare));
    ASN1_OBJECT_free(name);
    ASN1_OCTET_STRING_free(bare);
    return key;
}

static void load(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    CK_C_GetFunctionList get_functions =
        library ? (CK_C_GetFunctionList)dlsym(library, "C_GetFunctionList") : NULL;
    demand(get_functions, "cannot load the module", dlerror());
    succeed(get_functions(&module), "C_GetFunctionList");
    CK_C_INITIALIZE_ARGS arguments = {.flags = CKF_OS_LOCKING_OK};
    succeed(module->C_Initialize(&arguments), "C_Initialize");
}

target target_of_module(const char *path, const char *pin, const char *label)
{
    static EVP_PKEY *public_key;
    load(path);
    CK_SLOT_ID slots[MAX_SLOTS];
    CK_ULONG count = MAX_SLOTS;
    succeed(module->C_GetSlotList(CK_TRUE, slots, &count), "C_GetSlotList");
    for (CK_ULONG n = 0; n < count && !public_key; n++) {
        /* The session stays open, since the login lasts only as long as one does. */
        CK_SESSION_HANDLE session;
        slot = slots[n];
        if (module->C_OpenSession(slot, CKF_SERIAL_SESSION, NULL, NULL, &session) != CKR_OK)
            continue;
        if (pin)
            succeed(module->C_Login(session, CKU_USER, (CK_UTF8CHAR *)pin, strlen(pin)), "C_Login");
        private_key = find(session, CKO_PRIVATE_KEY, label);
        if (private_key != CK_INVALID_HANDLE)
            public_key = read_public_key(session, label);
    }
    demand(public_key, label, "no token has a private key with this label");
    return (target){
        .key_count = 1, .public_keys = &public_key, .open_session = open_session, .sign = sign};
}
