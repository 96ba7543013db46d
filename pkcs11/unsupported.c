/* The functions that the token does not offer. The standard wants each present, to say so. */
#include "pkcs11/cryptoki.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define REFUSE(code, name, ...) \
    CK_RV name(__VA_ARGS__)     \
    {                           \
        return code;            \
    }
#define UNSUPPORTED(name, ...) \
    REFUSE(CKR_FUNCTION_NOT_SUPPORTED, name, CK_SESSION_HANDLE handle, __VA_ARGS__)

#define INPUT CK_BYTE *in, CK_ULONG in_size
#define OUTPUT CK_BYTE *out, CK_ULONG *out_size
#define KEYED CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key
#define NEW_OBJECT CK_ATTRIBUTE *attributes, CK_ULONG count, CK_OBJECT_HANDLE *made

REFUSE(CKR_FUNCTION_NOT_PARALLEL, C_GetFunctionStatus, CK_SESSION_HANDLE handle)
REFUSE(CKR_FUNCTION_NOT_PARALLEL, C_CancelFunction, CK_SESSION_HANDLE handle)
REFUSE(CKR_FUNCTION_NOT_SUPPORTED, C_InitToken, CK_SLOT_ID slot, INPUT, CK_UTF8CHAR *label)

UNSUPPORTED(C_InitPIN, INPUT)
UNSUPPORTED(C_SetPIN, INPUT, CK_UTF8CHAR *pin, CK_ULONG pin_size)
UNSUPPORTED(C_GetOperationState, OUTPUT)
UNSUPPORTED(C_SetOperationState, INPUT, CK_OBJECT_HANDLE cipher_key, CK_OBJECT_HANDLE mac_key)
UNSUPPORTED(C_CopyObject, CK_OBJECT_HANDLE object, NEW_OBJECT)
UNSUPPORTED(C_GetObjectSize, CK_OBJECT_HANDLE object, CK_ULONG *size)
UNSUPPORTED(C_EncryptInit, KEYED)
UNSUPPORTED(C_Encrypt, INPUT, OUTPUT)
UNSUPPORTED(C_EncryptUpdate, INPUT, OUTPUT)
UNSUPPORTED(C_EncryptFinal, OUTPUT)
UNSUPPORTED(C_DecryptInit, KEYED)
UNSUPPORTED(C_Decrypt, INPUT, OUTPUT)
UNSUPPORTED(C_DecryptUpdate, INPUT, OUTPUT)
UNSUPPORTED(C_DecryptFinal, OUTPUT)
UNSUPPORTED(C_DigestInit, CK_MECHANISM *mechanism)
UNSUPPORTED(C_Digest, INPUT, OUTPUT)
UNSUPPORTED(C_DigestUpdate, INPUT)
UNSUPPORTED(C_DigestKey, CK_OBJECT_HANDLE key)
UNSUPPORTED(C_DigestFinal, OUTPUT)
UNSUPPORTED(C_SignRecoverInit, KEYED)
UNSUPPORTED(C_SignRecover, INPUT, OUTPUT)
UNSUPPORTED(C_VerifyRecoverInit, KEYED)
UNSUPPORTED(C_VerifyRecover, INPUT, OUTPUT)
UNSUPPORTED(C_DigestEncryptUpdate, INPUT, OUTPUT)
UNSUPPORTED(C_DecryptDigestUpdate, INPUT, OUTPUT)
UNSUPPORTED(C_SignEncryptUpdate, INPUT, OUTPUT)
UNSUPPORTED(C_DecryptVerifyUpdate, INPUT, OUTPUT)
UNSUPPORTED(C_GenerateKey, CK_MECHANISM *mechanism, NEW_OBJECT)
UNSUPPORTED(C_WrapKey, KEYED, CK_OBJECT_HANDLE wrapped, OUTPUT)
UNSUPPORTED(C_UnwrapKey, KEYED, INPUT, NEW_OBJECT)
