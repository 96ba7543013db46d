#include "client/client.h"

#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>

#include "client/line.h"

static _Thread_local neph_error last_error;
static _Thread_local int cancel_state;

const char *neph_last_error(void)
{
    return last_error.text;
}

neph_error *neph_api_enter(void)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    neph_gate_enter();
    ERR_set_mark();
    last_error.text[0] = '\0';
    return &last_error;
}

static neph_status status_of(neph_result result)
{
    switch (result) {
    case NEPH_OK:
        return NEPH_SUCCESS;
    case NEPH_ERR_ARGUMENT:
    case NEPH_ERR_NAME:
    case NEPH_ERR_PATH:
    case NEPH_ERR_CURVE:
        return NEPH_ERROR_ARGUMENT;
    case NEPH_ERR_MEMORY:
        return NEPH_ERROR_MEMORY;
    case NEPH_ERR_CONFIG:
    case NEPH_ERR_OTHER_CLUSTER:
    case NEPH_ERR_WIRE_VERSION:
        return NEPH_ERROR_CONFIG;
    case NEPH_ERR_UNKNOWN_KEY:
    case NEPH_ERR_DESTROYED:
        return NEPH_ERROR_NOT_FOUND;
    case NEPH_ERR_NAME_IN_USE:
    case NEPH_ERR_KEY_EXISTS:
        return NEPH_ERROR_EXISTS;
    case NEPH_ERR_UNKNOWN_PEER:
    case NEPH_ERR_DENIED:
    case NEPH_ERR_SUSPENDED:
    case NEPH_ERR_REVOKED:
    case NEPH_ERR_KEY_USE:
        return NEPH_ERROR_DENIED;
    case NEPH_ERR_RATE:
    case NEPH_ERR_KEY_LIMIT:
        return NEPH_ERROR_LIMIT;
    case NEPH_ERR_CRYPTO:
        return NEPH_ERROR_INTERNAL;
    default:
        return NEPH_ERROR_UNAVAILABLE;
    }
}

neph_status neph_api_leave(neph_result result)
{
    if (result != NEPH_OK && !last_error.text[0])
        neph_error_set(&last_error, "%s", neph_result_text(result));
    ERR_pop_to_mark();
    neph_gate_leave();
    pthread_setcancelstate(cancel_state, NULL);
    return status_of(result);
}

static void client_free(neph_client *client)
{
    neph_lines_free(client);
    neph_macs_free(&client->macs);
    neph_verifiers_free(&client->verifiers);
    if (client->channels)
        client->channels->free(client->channels);
    neph_client_config_free(&client->config);
    pthread_mutex_destroy(&client->lock);
    free(client);
}

neph_result neph_client_create(neph_client **client, const char *path, neph_error *error)
{
    *client = NULL;
    neph_client *made = calloc(1, sizeof *made);
    NEPH_REQUIRE(made, NEPH_ERR_MEMORY);
    pthread_mutex_init(&made->lock, NULL);
    neph_verifiers_init(&made->verifiers);
    neph_result result = neph_client_config_load(&made->config, path, error);
    if (result == NEPH_OK)
        result = neph_tls_create(&made->channels, made->config.self);
    else if (result != NEPH_ERR_MEMORY)
        result = NEPH_ERR_CONFIG;
    if (result != NEPH_OK) {
        client_free(made);
        return result;
    }
    made->forks = neph_fork_count();
    made->saved_documents = made->config.chain.count;
    *client = made;
    return NEPH_OK;
}

neph_status neph_client_open(const char *path, neph_client **client)
{
    neph_error *error = neph_api_enter();
    return neph_api_leave(client ? neph_client_create(client, path, error) : NEPH_ERR_ARGUMENT);
}

/* It leaves the last error alone, which a caller may read after cleaning up. */
void neph_client_close(neph_client *client)
{
    if (!client)
        return;
    int before;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    neph_gate_enter();
    client_free(client);
    neph_gate_leave();
    pthread_setcancelstate(before, NULL);
}

void neph_client_save(neph_client *client)
{
    if (client->saved_documents == client->config.chain.count)
        return;
    client->saved_documents = client->config.chain.count;
    /* A worker without privileges cannot write, and learns the documents again next time. */
    const neph_result ignored =
        neph_cluster_file_save(client->config.cluster_file.text, &client->config.chain, NULL);
    (void)ignored;
}

neph_result neph_key_check(const neph_curve **curve, const neph_key *key, neph_error *error)
{
    *curve = key ? neph_curve_by_id(key->curve) : NULL;
    if (!*curve || key->public_key_size != (*curve)->point_size ||
        !memchr(key->name, '\0', sizeof key->name))
        return NEPH_FAIL(error, NEPH_ERR_ARGUMENT, "the key is not one that the library gave");
    return NEPH_OK;
}
