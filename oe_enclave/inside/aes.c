/* The SDK builds OpenSSL 3 without the define AES_ASM, and only under it does OpenSSL look for
 * AES-NI. So every mode, and the random generator, falls back on AES_encrypt and its tables, though
 * the AES-NI routines are in the archive.
 *
 * Defining the fallbacks here, as calls to those routines, keeps the linker from taking the object
 * with the tables at all. Should anything else pull it in, the link fails on duplicate symbols. */
#include "oe_enclave/inside/aes.h"

#include <openssl/crypto.h>
#include <openssl/modes.h>

#define HAS_AES_NI (1u << 25)
#define HAS_PCLMULQDQ (1u << 1)

/* The names are OpenSSL's and the linker's. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
extern unsigned OPENSSL_ia32cap_P[4];

typedef int key_setter(const uint8_t *key, int bits, void *schedule);
typedef void block_cipher(const uint8_t *in, uint8_t *out, const void *schedule);
typedef void cbc_cipher(const uint8_t *in, uint8_t *out, size_t size, const void *schedule,
                        uint8_t *iv, int encrypts);
typedef int gcm_cipher(GCM128_CONTEXT *context, const uint8_t *in, uint8_t *out, size_t size);

key_setter aesni_set_encrypt_key, aesni_set_decrypt_key, AES_set_encrypt_key, AES_set_decrypt_key;
block_cipher aesni_encrypt, aesni_decrypt, AES_encrypt, AES_decrypt;
cbc_cipher aesni_cbc_encrypt, AES_cbc_encrypt;
gcm_cipher __wrap_CRYPTO_gcm128_encrypt, __wrap_CRYPTO_gcm128_decrypt;
void aesni_ctr32_encrypt_blocks(const uint8_t *in, uint8_t *out, size_t blocks,
                                const void *schedule, const uint8_t *counter);

int AES_set_encrypt_key(const uint8_t *key, int bits, void *schedule)
{
    return aesni_set_encrypt_key(key, bits, schedule);
}

int AES_set_decrypt_key(const uint8_t *key, int bits, void *schedule)
{
    return aesni_set_decrypt_key(key, bits, schedule);
}

void AES_encrypt(const uint8_t *in, uint8_t *out, const void *schedule)
{
    aesni_encrypt(in, out, schedule);
}

void AES_decrypt(const uint8_t *in, uint8_t *out, const void *schedule)
{
    aesni_decrypt(in, out, schedule);
}

void AES_cbc_encrypt(const uint8_t *in, uint8_t *out, size_t size, const void *schedule,
                     uint8_t *iv, int encrypts)
{
    aesni_cbc_encrypt(in, out, size, schedule, iv, encrypts);
}

/* GCM would still go a block at a time. AES is the only cipher that the SDK has for it. */

int __wrap_CRYPTO_gcm128_encrypt(GCM128_CONTEXT *context, const uint8_t *in, uint8_t *out,
                                 size_t size)
{
    return CRYPTO_gcm128_encrypt_ctr32(context, in, out, size, aesni_ctr32_encrypt_blocks);
}

int __wrap_CRYPTO_gcm128_decrypt(GCM128_CONTEXT *context, const uint8_t *in, uint8_t *out,
                                 size_t size)
{
    return CRYPTO_gcm128_decrypt_ctr32(context, in, out, size, aesni_ctr32_encrypt_blocks);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* The host answers CPUID. By hiding PCLMULQDQ it could have GHASH use tables. */
neph_result neph_aes_check(neph_error *error)
{
    const unsigned needed = HAS_AES_NI | HAS_PCLMULQDQ;
    NEPH_REQUIRE(OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL), NEPH_ERR_CRYPTO);
    if ((OPENSSL_ia32cap_P[1] & needed) != needed)
        return NEPH_FAIL(error, NEPH_ERR_UNSUPPORTED,
                         "the enclave needs a processor that shows AES-NI and PCLMULQDQ");
    return NEPH_OK;
}
