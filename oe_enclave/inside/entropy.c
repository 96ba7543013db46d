/* The SDK's OpenSSL seeds itself with RDSEED, and gives up after eight tries. But all programs on a
 * processor share that source, so a busy neighbour could fail a start or a refresh. */
#include <stddef.h>
#include <stdint.h>

/* So many that only a broken source fails them all. */
#define MOST_TRIES 1000000

/* The names are OpenSSL's and the linker's. Each returns how many bytes it has given. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
size_t __real_OPENSSL_ia32_rdseed_bytes(uint8_t *out, size_t size);
size_t __wrap_OPENSSL_ia32_rdseed_bytes(uint8_t *out, size_t size);

size_t __wrap_OPENSSL_ia32_rdseed_bytes(uint8_t *out, size_t size)
{
    size_t given = 0;
    for (size_t tries = 0; given < size && tries < MOST_TRIES; tries++) {
        given += __real_OPENSSL_ia32_rdseed_bytes(out + given, size - given);
        __builtin_ia32_pause();
    }
    return given;
}
/* NOLINTEND(bugprone-reserved-identifier) */
