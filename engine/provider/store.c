/* `nephele:NAME`, which yields the key and then the certificates stored beside it. */
#include "engine/provider/provider.h"

#include <openssl/core_object.h>
#include <openssl/store.h>
#include <stdlib.h>
#include <string.h>

#define SCHEME "nephele:"

typedef struct loader {
    neph_provider *provider;
    char *name;
    int expected; /* an OSSL_STORE_INFO type, or 0 for all */
    bool started;
    uint8_t certificates[NEPH_CERTIFICATES_MAX];
    size_t size, delivered;
} loader;

static int store_close(void *context)
{
    loader *store = context;
    free(store->name);
    free(store);
    return 1;
}

/* The key is found in store_load: a failure here would be buried in OpenSSL's complaint that no
 * file has this name. */
static void *store_open(void *provider, const char *uri)
{
    if (strncasecmp(uri, SCHEME, strlen(SCHEME)) != 0)
        return NULL;
    loader *store = calloc(1, sizeof(*store));
    if (!store)
        return NULL;
    store->provider = provider;
    store->name = strdup(uri + strlen(SCHEME));
    if (store->name)
        return store;
    store_close(store);
    return NULL;
}

static const OSSL_PARAM *store_settable_params(void *provider)
{
    static const OSSL_PARAM settable[] = {OSSL_PARAM_int(OSSL_STORE_PARAM_EXPECT, NULL),
                                          OSSL_PARAM_END};
    (void)provider;
    return settable;
}

static int store_set_params(void *context, const OSSL_PARAM params[])
{
    loader *store = context;
    const OSSL_PARAM *expected = OSSL_PARAM_locate_const(params, OSSL_STORE_PARAM_EXPECT);
    return !expected || OSSL_PARAM_get_int(expected, &store->expected);
}

static int fetch_certificates(loader *store, const neph_remote *remote)
{
    size_t size = sizeof(store->certificates);
    const neph_status status =
        neph_key_get_certificates(remote->client, &remote->key, store->certificates, &size);
    if (status != NEPH_SUCCESS)
        return neph_provider_fail(store->provider, status, "%s", neph_last_error());
    store->size = size;
    return 1;
}

static int deliver_certificate(loader *store, OSSL_CALLBACK *callback, void *argument)
{
    uint8_t *der = store->certificates + store->delivered;
    const uint8_t *contents = der;
    long contents_size = 0;
    int tag = 0, tag_class = 0;
    if (ASN1_get_object(&contents, &contents_size, &tag, &tag_class,
                        (long)(store->size - store->delivered)) != V_ASN1_CONSTRUCTED) {
        store->delivered = store->size;
        return neph_provider_fail(store->provider, NEPH_ERROR_INTERNAL,
                                  "the certificates of key '%s' are not DER", store->name);
    }
    const size_t size = (size_t)(contents - der + contents_size);
    store->delivered += size;

    int type = OSSL_OBJECT_CERT;
    const OSSL_PARAM object[] = {
        OSSL_PARAM_int(OSSL_OBJECT_PARAM_TYPE, &type),
        OSSL_PARAM_octet_string(OSSL_OBJECT_PARAM_DATA, der, size),
        OSSL_PARAM_END,
    };
    return callback(object, argument);
}

static int deliver_first(loader *store, neph_remote *remote, OSSL_CALLBACK *callback,
                         void *argument)
{
    if (store->expected == OSSL_STORE_INFO_CERT)
        return fetch_certificates(store, remote) && deliver_certificate(store, callback, argument);
    if (store->expected == 0 && remote->key.has_certificate && !fetch_certificates(store, remote))
        return 0;
    return neph_provider_deliver(store->provider, remote, store->expected == OSSL_STORE_INFO_PUBKEY,
                                 callback, argument);
}

static int store_load(void *context, OSSL_CALLBACK *callback, void *argument,
                      OSSL_PASSPHRASE_CALLBACK *ask, void *ask_argument)
{
    (void)ask, (void)ask_argument;
    loader *store = context;
    if (store->started)
        return deliver_certificate(store, callback, argument);

    /* Even a failure ends the store, since some programs try again until it ends. */
    store->started = true;
    neph_remote *remote = NULL;
    neph_error error;
    const neph_status status = neph_provider_find(store->provider, &remote, store->name, &error);
    if (status != NEPH_SUCCESS)
        return neph_provider_fail(store->provider, status, "%s", error.text);
    const int delivered = deliver_first(store, remote, callback, argument);
    neph_remote_release(remote);
    return delivered;
}

static int store_eof(void *context)
{
    const loader *store = context;
    return store->started && store->delivered == store->size;
}

const OSSL_DISPATCH neph_provider_store[] = {
    NEPH_DISPATCH(STORE_OPEN, store_open),
    NEPH_DISPATCH(STORE_SETTABLE_CTX_PARAMS, store_settable_params),
    NEPH_DISPATCH(STORE_SET_CTX_PARAMS, store_set_params),
    NEPH_DISPATCH(STORE_LOAD, store_load),
    NEPH_DISPATCH(STORE_EOF, store_eof),
    NEPH_DISPATCH(STORE_CLOSE, store_close),
    {0, NULL},
};
