/* libnephele: sign with keys that a Nephele cluster holds in shares.
 *
 * One client may be used from any number of threads at once, and on both sides of a fork. Every
 * call returns within the configuration's `timeout`, reconnecting and changing combiner by itself.
 * The library starts no thread, prints nothing, never exits and raises no signal. */
#ifndef NEPHELE_H
#define NEPHELE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NEPH_PUBLIC __attribute__((visibility("default")))

#define NEPH_KEY_ID_SIZE 32
#define NEPH_KEY_NAME_MAX 128
#define NEPH_KEY_ALIAS_MAX 64
#define NEPH_PUBLIC_KEY_MAX 97
#define NEPH_SIGNATURE_MAX 104
#define NEPH_SECRET_MAX 48
#define NEPH_CERTIFICATES_MAX 32768
#define NEPH_PATH_MAX 32

/* What kind of failure it was. neph_last_error has the cause. */
typedef enum neph_status {
    NEPH_SUCCESS = 0,
    NEPH_ERROR_ARGUMENT = 1,    /* the call is wrong, or an output is too small */
    NEPH_ERROR_MEMORY = 2,      /* out of memory */
    NEPH_ERROR_CONFIG = 3,      /* the configuration is missing or wrong */
    NEPH_ERROR_UNAVAILABLE = 4, /* the cluster could not answer in time; a later call may work */
    NEPH_ERROR_NOT_FOUND = 5,   /* no such key, or no certificate */
    NEPH_ERROR_EXISTS = 6,      /* the name or alias is in use */
    NEPH_ERROR_DENIED = 7,      /* not allowed: by grant, by the key's state or by its use */
    NEPH_ERROR_LIMIT = 8,       /* a rate limit, or the limit on keys */
    NEPH_ERROR_INTERNAL = 9
} neph_status;

typedef enum neph_key_curve {
    NEPH_CURVE_P256 = 1,
    NEPH_CURVE_P384 = 2,
    NEPH_CURVE_SECP256K1 = 3
} neph_key_curve;

/* A key is made for one use, and never serves the other. */
typedef enum neph_key_use {
    NEPH_USE_SIGN = 1,
    NEPH_USE_AGREE = 2
} neph_key_use;

typedef enum neph_key_state {
    NEPH_STATE_ACTIVE = 0,
    NEPH_STATE_SUSPENDED = 1,
    NEPH_STATE_REVOKED = 2
} neph_key_state;

typedef enum neph_signature_format {
    NEPH_FORMAT_DER = 1,        /* as in X.509 and TLS */
    NEPH_FORMAT_RAW = 2,        /* r, then s, each as wide as the curve's order */
    NEPH_FORMAT_RECOVERABLE = 3 /* raw, then the recovery id, 0 to 3 */
} neph_signature_format;

/* The public facts about a key, checked against an administrator's signature. It holds no pointer
 * and no secret: copy it freely, and do not change it. */
typedef struct neph_key {
    uint8_t id[NEPH_KEY_ID_SIZE];
    char name[NEPH_KEY_NAME_MAX + 1];
    uint8_t alias[NEPH_KEY_ALIAS_MAX]; /* bytes chosen at creation, else the id: PKCS#11's CKA_ID */
    size_t alias_size;
    neph_key_curve curve;
    neph_key_use use;
    uint8_t public_key[NEPH_PUBLIC_KEY_MAX]; /* SEC 1, uncompressed */
    size_t public_key_size;
    uint8_t chain_code[32];
    /* These three are as the combiner last heard; the nodes decide on every request. */
    neph_key_state state;
    uint64_t version; /* grows with each refresh */
    int has_certificate;
} neph_key;

typedef struct neph_client neph_client;

/* One line on this thread's latest failure: its cause, and what to do. Valid until the thread's
 * next call into the library. */
NEPH_PUBLIC const char *neph_last_error(void);

/* Reads the configuration at `path`; for NULL, the one that NEPHELE_CONFIG names, else
 * /etc/nephele/client.conf. All that it needs is read now, so the process may then drop its
 * privileges and its environment. It does not connect yet. */
NEPH_PUBLIC neph_status neph_client_open(const char *path, neph_client **client);

/* No other thread may be using the client. Takes NULL. */
NEPH_PUBLIC void neph_client_close(neph_client *client);

/* Each is one round trip, however many keys there are. */
NEPH_PUBLIC neph_status neph_key_find(neph_client *client, const char *name, neph_key *key);
NEPH_PUBLIC neph_status neph_key_find_alias(neph_client *client, const uint8_t *alias,
                                            size_t alias_size, neph_key *key);

/* Calls `visit` for each key that this client may see, in order of id, until it returns non-zero.
 * The time-out applies to each page of keys. `visit` may call the library. */
NEPH_PUBLIC neph_status neph_key_list(neph_client *client,
                                      int (*visit)(void *context, const neph_key *key),
                                      void *context);

/* Signs a digest of 1 to 64 bytes, cut to the curve's order as ECDSA does. Hash the message
 * yourself: whoever can choose the digest freely can have anything signed.
 *
 * `*size` is the room in `signature` on the way in, which NEPH_SIGNATURE_MAX always satisfies, and
 * the length on the way out. The signature has been verified when this returns. */
NEPH_PUBLIC neph_status neph_key_sign(neph_client *client, const neph_key *key,
                                      const uint8_t *digest, size_t digest_size,
                                      neph_signature_format format, uint8_t *signature,
                                      size_t *size);

/* BIP32 on secp256k1. A path is up to NEPH_PATH_MAX indices below 2^31: a hardened step would need
 * the private key in one place. An empty path gives the key itself.
 *
 * Deriving asks nobody, and `chain_code` may be NULL. */
NEPH_PUBLIC neph_status neph_key_derive(const neph_key *key, const uint32_t *path, size_t depth,
                                        uint8_t public_key[65], uint8_t chain_code[32]);

/* As neph_key_sign, with the key at `path` below `key`. */
NEPH_PUBLIC neph_status neph_key_sign_derived(neph_client *client, const neph_key *key,
                                              const uint32_t *path, size_t depth,
                                              const uint8_t *digest, size_t digest_size,
                                              neph_signature_format format, uint8_t *signature,
                                              size_t *size);

/* ECDH with a key made for agreement. `peer` is a point of the key's curve in SEC 1 form,
 * compressed or not. The secret is the x-coordinate of the product, as wide as the curve: pass it
 * through a key derivation function, and wipe it. `*size` is as for neph_key_sign; NEPH_SECRET_MAX
 * is always enough. No node and no combiner learns the secret. */
NEPH_PUBLIC neph_status neph_key_agree(neph_client *client, const neph_key *key,
                                       const uint8_t *peer, size_t peer_size, uint8_t *secret,
                                       size_t *size);

/* The X.509 certificates stored beside a key, in DER, one after another, the key's own first.
 * `*size` is as for neph_key_sign; NEPH_CERTIFICATES_MAX is always enough. */
NEPH_PUBLIC neph_status neph_key_get_certificates(neph_client *client, const neph_key *key,
                                                  uint8_t *der, size_t *size);

/* The calls below are for administrators, and go straight to the nodes. */

/* Has the nodes generate a key. A name is 1 to 128 ASCII letters, digits, spaces and ._-:@+*=,/
 * with no space at either end. A NULL name means "key-" and the id's first 16 hexadecimal digits;
 * an alias of no bytes means the id. When this returns the key survives any crash. */
NEPH_PUBLIC neph_status neph_key_create(neph_client *client, const char *name, neph_key_curve curve,
                                        neph_key_use use, const uint8_t *alias, size_t alias_size,
                                        neph_key *key);

/* Replaces the stored certificates; a size of 0 removes them. The first must be for this key. */
NEPH_PUBLIC neph_status neph_key_set_certificates(neph_client *client, const neph_key *key,
                                                  const uint8_t *der, size_t size);

#ifdef __cplusplus
}
#endif

#endif
