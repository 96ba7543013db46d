/* Threads, forks, and a cluster that comes and goes. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/e2e/pkcs11/driver.h"

#define THREADS 64
#define ROUNDS 5

static pthread_barrier_t together;
static atomic_bool over;

static void sign_rounds(CK_SESSION_HANDLE handle)
{
    CK_BYTE signature[NEPH_SIGNATURE_MAX];
    for (int n = 0; n < ROUNDS; n++)
        EXPECT(CKR_OK, sign_random(handle, 32, signature));
}

static void *succeed(void *unused)
{
    const CK_SESSION_HANDLE own = open_session();
    pthread_barrier_wait(&together);
    sign_rounds(own);
    OK(C_CloseSession(own));
    return unused;
}

static void *fail(void *unused)
{
    CK_BYTE signature[NEPH_SIGNATURE_MAX];
    const CK_SESSION_HANDLE own = open_session();
    pthread_barrier_wait(&together);
    EXPECT(CKR_DEVICE_ERROR, sign_random(own, 32, signature));
    return unused;
}

static void in_threads(void *(*work)(void *))
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&together, NULL, THREADS);
    for (int n = 0; n < THREADS; n++)
        EXPECT(true, pthread_create(&threads[n], NULL, work, NULL) == 0);
    for (int n = 0; n < THREADS; n++)
        pthread_join(threads[n], NULL);
    pthread_barrier_destroy(&together);
}

void scenario_threads(void)
{
    in_threads(succeed);
}

static void *sign_until_over(void *unused)
{
    const CK_SESSION_HANDLE own = open_session();
    pthread_barrier_wait(&together);
    do
        sign_rounds(own);
    while (!over);
    return unused;
}

/* A child may carry on, initialize again as the standard says, or finalize first. */
static void be_child(int manner)
{
    alarm(60);
    clearenv();
    if (manner == 2)
        OK(C_Finalize(NULL));
    if (manner > 0) {
        OK(C_Initialize(NULL));
        GIVES(CKR_CRYPTOKI_ALREADY_INITIALIZED, C_Initialize(NULL));
        GIVES(CKR_SESSION_HANDLE_INVALID, C_CloseSession(session));
        session = open_session();
    }
    sign_rounds(session);
    EXPECT(private_key, find(CKO_PRIVATE_KEY));
    OK(C_Finalize(NULL));
    _exit(0);
}

void scenario_fork(void)
{
    pthread_t signer;
    pthread_barrier_init(&together, NULL, 2);
    EXPECT(true, pthread_create(&signer, NULL, sign_until_over, NULL) == 0);
    pthread_barrier_wait(&together);
    for (int n = 0; n < 6; n++) {
        const pid_t child = fork();
        if (child == 0)
            be_child(n % 3);
        sign_rounds(session);
        int status;
        EXPECT(true, waitpid(child, &status, 0) == child && status == 0);
    }
    over = true;
    pthread_join(signer, NULL);
}

/* Lets the test change the cluster. */
static void await(const char *change)
{
    dprintf(STDOUT_FILENO, "%s\n", change);
    EXPECT(true, getchar() == '\n');
}

void scenario_outage(void)
{
    CK_BYTE signature[NEPH_SIGNATURE_MAX];
    sign_rounds(session);
    await("restart");
    sign_rounds(session);

    await("hang");
    in_threads(fail);

    await("kill");
    EXPECT(CKR_DEVICE_ERROR, sign_random(session, 32, signature));
    GIVES(CKR_OPERATION_NOT_INITIALIZED, C_SignFinal(session, NULL, &(CK_ULONG){0}));
    GIVES(CKR_DEVICE_ERROR, C_FindObjectsInit(session, NULL, 0));

    await("start");
    sign_rounds(session);
    EXPECT(private_key, find(CKO_PRIVATE_KEY));
}

static void *sign_once(void *handle)
{
    CK_BYTE signature[NEPH_SIGNATURE_MAX];
    GIVES(CKR_DEVICE_ERROR, C_Sign(*(CK_SESSION_HANDLE *)handle, (CK_BYTE[32]){1}, 32, signature,
                                   &(CK_ULONG){sizeof signature}));
    return NULL;
}

/* C_Finalize comes while another thread waits for the cluster. */
void scenario_finalize(void)
{
    pthread_t signer;
    await("hang");
    const uint64_t before = traffic_so_far().requests;
    OK(C_SignInit(session, &ecdsa, private_key));
    EXPECT(true, pthread_create(&signer, NULL, sign_once, &session) == 0);
    while (traffic_so_far().requests == before)
        usleep(1000);
    GIVES(CKR_OPERATION_ACTIVE, C_FindObjectsFinal(session));
    OK(C_Finalize(NULL));
    pthread_join(signer, NULL);

    await("resume");
    OK(C_Initialize(NULL));
    sign_rounds(open_session());
}
