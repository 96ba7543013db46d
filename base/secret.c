#include "base/secret.h"

#include <openssl/crypto.h>
#include <string.h>

#define STACK_WIPED (48 * 1024)

void *neph_secret_alloc(size_t size)
{
    return OPENSSL_secure_zalloc(size);
}

void neph_secret_free(void *secret, size_t size)
{
    OPENSSL_secure_clear_free(secret, size);
}

void neph_wipe(void *secret, size_t size)
{
    memset(secret, 0, size);
    __asm__ __volatile__("" : : "r"(secret) : "memory");
}

__attribute__((noinline)) void neph_wipe_stack(void)
{
    uint8_t below[STACK_WIPED];
    neph_wipe(below, sizeof below);
}

bool neph_secret_equal(const void *a, const void *b, size_t size)
{
    return CRYPTO_memcmp(a, b, size) == 0;
}

void neph_declassify(const void *value, size_t size)
{
    (void)value, (void)size;
}
