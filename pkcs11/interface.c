/* The ways into the module: the function list, and version 3.0's interface to the same list. */
#include <string.h>

#include "pkcs11/cryptoki.h"

/* In the standard's order. */
static const CK_FUNCTION_LIST functions = {
    {2, 40},
    C_Initialize,
    C_Finalize,
    C_GetInfo,
    C_GetFunctionList,
    C_GetSlotList,
    C_GetSlotInfo,
    C_GetTokenInfo,
    C_GetMechanismList,
    C_GetMechanismInfo,
    C_InitToken,
    C_InitPIN,
    C_SetPIN,
    C_OpenSession,
    C_CloseSession,
    C_CloseAllSessions,
    C_GetSessionInfo,
    C_GetOperationState,
    C_SetOperationState,
    C_Login,
    C_Logout,
    C_CreateObject,
    C_CopyObject,
    C_DestroyObject,
    C_GetObjectSize,
    C_GetAttributeValue,
    C_SetAttributeValue,
    C_FindObjectsInit,
    C_FindObjects,
    C_FindObjectsFinal,
    C_EncryptInit,
    C_Encrypt,
    C_EncryptUpdate,
    C_EncryptFinal,
    C_DecryptInit,
    C_Decrypt,
    C_DecryptUpdate,
    C_DecryptFinal,
    C_DigestInit,
    C_Digest,
    C_DigestUpdate,
    C_DigestKey,
    C_DigestFinal,
    C_SignInit,
    C_Sign,
    C_SignUpdate,
    C_SignFinal,
    C_SignRecoverInit,
    C_SignRecover,
    C_VerifyInit,
    C_Verify,
    C_VerifyUpdate,
    C_VerifyFinal,
    C_VerifyRecoverInit,
    C_VerifyRecover,
    C_DigestEncryptUpdate,
    C_DecryptDigestUpdate,
    C_SignEncryptUpdate,
    C_DecryptVerifyUpdate,
    C_GenerateKey,
    C_GenerateKeyPair,
    C_WrapKey,
    C_UnwrapKey,
    C_DeriveKey,
    C_SeedRandom,
    C_GenerateRandom,
    C_GetFunctionStatus,
    C_CancelFunction,
    C_WaitForSlotEvent,
};

/* Not CKF_INTERFACE_FORK_SAFE, which promises a child every session of its parent's. */
static const CK_INTERFACE standard = {"PKCS 11", (void *)&functions, 0};

CK_RV C_GetFunctionList(CK_FUNCTION_LIST **list)
{
    NEPH_REQUIRE(list, CKR_ARGUMENTS_BAD);
    *list = standard.pFunctionList;
    return CKR_OK;
}

CK_RV C_GetInterfaceList(CK_INTERFACE *interfaces, CK_ULONG *count)
{
    NEPH_P11_TRY(neph_p11_room(interfaces, count, 1));
    if (interfaces)
        interfaces[0] = standard;
    return CKR_OK;
}

CK_RV C_GetInterface(CK_UTF8CHAR *name, CK_VERSION *version, CK_INTERFACE **interface,
                     CK_FLAGS flags)
{
    NEPH_REQUIRE(interface && flags == standard.flags, CKR_ARGUMENTS_BAD);
    NEPH_REQUIRE(!name || strcmp((const char *)name, standard.pInterfaceName) == 0,
                 CKR_ARGUMENTS_BAD);
    NEPH_REQUIRE(!version || (version->major == functions.version.major &&
                              version->minor == functions.version.minor),
                 CKR_ARGUMENTS_BAD);
    *interface = (CK_INTERFACE *)&standard;
    return CKR_OK;
}
