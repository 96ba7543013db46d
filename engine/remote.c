#include "engine/remote.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct neph_shared_client {
    neph_client *client;
    size_t keys;
    char config[]; /* "" for the default */
} shared_client;

/* Guards `latest` and each count of keys. It is never held over a call into the library, whose own
 * fork handlers might then take the two locks in the other order. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static shared_client *latest;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void stop_sharing(void)
{
    latest = NULL;
    unlock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock, stop_sharing, unlock);
}

static shared_client *join_latest(const char *config)
{
    lock();
    shared_client *shared = latest && strcmp(latest->config, config) == 0 ? latest : NULL;
    if (shared)
        shared->keys++;
    unlock();
    return shared;
}

static neph_status join(shared_client **joined, const char *config, neph_error *error)
{
    const char *named = config ? config : secure_getenv("NEPHELE_CONFIG");
    if (!named)
        named = "";
    *joined = join_latest(named);
    if (*joined)
        return NEPH_SUCCESS;

    const size_t size = strlen(named) + 1;
    shared_client *shared = calloc(1, sizeof(*shared) + size);
    if (!shared)
        return NEPH_FAIL(error, NEPH_ERROR_MEMORY, "no memory for a client");
    const neph_status status = neph_client_open(config, &shared->client);
    if (status != NEPH_SUCCESS) {
        free(shared);
        return NEPH_FAIL(error, status, "%s", neph_last_error());
    }
    memcpy(shared->config, named, size);
    shared->keys = 1;
    lock();
    latest = shared;
    unlock();
    *joined = shared;
    return NEPH_SUCCESS;
}

static void leave(shared_client *shared)
{
    lock();
    const bool last = --shared->keys == 0;
    if (last && latest == shared)
        latest = NULL;
    unlock();
    if (last) {
        neph_client_close(shared->client);
        free(shared);
    }
}

neph_status neph_remote_open(neph_remote **opened, const char *config, const char *name,
                             neph_error *error)
{
    *opened = NULL;
    neph_remote *remote = calloc(1, sizeof(*remote));
    if (!remote)
        return NEPH_FAIL(error, NEPH_ERROR_MEMORY, "no memory for a key");
    neph_status status = join(&remote->shared, config, error);
    if (status != NEPH_SUCCESS) {
        free(remote);
        return status;
    }
    atomic_init(&remote->references, 1);
    remote->client = remote->shared->client;

    status = neph_key_find(remote->client, name, &remote->key);
    if (status != NEPH_SUCCESS) {
        neph_error_set(error, "%s", neph_last_error());
        neph_remote_release(remote);
        return status;
    }
    *opened = remote;
    return NEPH_SUCCESS;
}

neph_remote *neph_remote_hold(neph_remote *remote)
{
    if (remote)
        atomic_fetch_add(&remote->references, 1);
    return remote;
}

void neph_remote_release(neph_remote *remote)
{
    if (!remote || atomic_fetch_sub(&remote->references, 1) > 1)
        return;
    leave(remote->shared);
    free(remote);
}
