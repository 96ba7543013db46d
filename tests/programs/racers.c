/* Threads that make every kind of call on one client until standard input ends, for TSan to watch.
 * The cluster has the keys "web", "wallet" and "vault". A call may fail only for an outage. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/nephele.h"

#define THREADS 12

static neph_client *client;
static atomic_bool over;
static atomic_uint rounds;

static int go_on(void *context, const neph_key *key)
{
    (void)context, (void)key;
    return 0;
}

static neph_status use(const char *name)
{
    static const uint32_t path[] = {1, 2};
    uint8_t out[NEPH_SIGNATURE_MAX];
    size_t size = sizeof out;
    neph_key key;
    const neph_status found = neph_key_find(client, name, &key);
    if (found != NEPH_SUCCESS)
        return found;
    if (key.use == NEPH_USE_AGREE)
        return neph_key_agree(client, &key, key.public_key, key.public_key_size, out, &size);
    return neph_key_sign_derived(client, &key, path, key.curve == NEPH_CURVE_SECP256K1 ? 2 : 0,
                                 key.id, sizeof key.id, NEPH_FORMAT_DER, out, &size);
}

static neph_status use_another_client(void)
{
    neph_client *other;
    neph_status status = neph_client_open(NULL, &other);
    if (status == NEPH_SUCCESS)
        status = neph_key_list(other, go_on, NULL);
    neph_client_close(other);
    return status;
}

static neph_status call(unsigned turn)
{
    neph_key key;
    switch (turn % 32) {
    case 0:
        return neph_key_create(client, NULL, NEPH_CURVE_P256, NEPH_USE_SIGN, NULL, 0, &key);
    case 1:
        return use_another_client();
    case 2:
        return neph_key_list(client, go_on, NULL);
    default:
        return use(turn % 8 == 3 ? "wallet" : turn % 8 == 4 ? "vault" : "web");
    }
}

/* Prints a line for each hundred calls that succeed. */
static void *race(void *unused)
{
    static atomic_uint turns;
    while (!over) {
        const neph_status status = call(atomic_fetch_add_explicit(&turns, 1, memory_order_relaxed));
        if (status != NEPH_SUCCESS && status != NEPH_ERROR_UNAVAILABLE) {
            (void)fprintf(stderr, "%s\n", neph_last_error());
            _Exit(1);
        }
        if (status == NEPH_SUCCESS &&
            atomic_fetch_add_explicit(&rounds, 1, memory_order_relaxed) % 100 == 99)
            puts("a hundred");
    }
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];
    setlinebuf(stdout);
    if (neph_client_open(NULL, &client) != NEPH_SUCCESS)
        return 1;
    for (size_t i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, race, NULL) != 0)
            return 1;
    while (getchar() != EOF)
        continue;
    over = true;
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    neph_client_close(client);
    return 0;
}
