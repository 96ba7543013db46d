#include "base/random.h"

#include <openssl/rand.h>

#include "base/openssl.h"

static neph_result fill_from_openssl(void *context, uint8_t *out, size_t size)
{
    (void)context;
    const neph_openssl *openssl = neph_openssl_get();
    NEPH_REQUIRE(openssl && RAND_priv_bytes_ex(openssl->context, out, size, 256) == 1,
                 NEPH_ERR_CRYPTO);
    return NEPH_OK;
}

const neph_random neph_system_random = {fill_from_openssl, NULL};

neph_result neph_random_fill(const neph_random *random, void *out, size_t size)
{
    return random->fill(random->context, out, size);
}
