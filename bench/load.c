/* The load generator: threads that each sign as fast as they are answered.
 *
 * It counts the signatures that end within one window, after a warm-up, and reads the CPU clocks of
 * the watched processes at the window's ends. Afterwards it verifies them all, and prints JSON. */
#include <getopt.h>
#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/reference.h"

#define MAX_THREADS 8192
#define MAX_SECONDS 600
#define MAX_WATCHED 64
#define STACK_SIZE (1024 * 1024)

static const char usage[] =
    "load [--config FILE [--key NAME] | --module FILE --key LABEL [--pin PIN]]\n"
    "     [--threads 1] [--warm-up 0.5] [--seconds 2] [--watch PID]...\n"
    "Without --key it takes turns with every key; with nothing to sign it prints only the unit.";

typedef struct settings {
    const char *config, *module, *key, *pin;
    size_t threads;
    double warm_up, seconds;
    clockid_t watched[MAX_WATCHED];
    size_t watched_count;
} settings;

typedef struct sample {
    uint8_t digest[DIGEST_SIZE], signature[MAX_RAW_SIGNATURE];
    size_t key;
    double latency;
} sample;

typedef struct worker {
    pthread_t thread;
    size_t number;
    const target *target;
    sample *samples;
    size_t count, capacity, failures;
    char first_failure[256];
} worker;

static _Atomic enum {
    WARMING,
    MEASURING,
    OVER
} phase;

static void record(worker *self, const sample *made, const char *failure)
{
    if (failure) {
        if (self->failures++ == 0)
            (void)snprintf(self->first_failure, sizeof self->first_failure, "%s", failure);
        return;
    }
    if (self->count == self->capacity) {
        self->capacity = 2 * self->capacity + 64;
        self->samples = must_resize(self->samples, self->capacity, sizeof *made);
    }
    self->samples[self->count++] = *made;
}

static void *work(void *argument)
{
    worker *self = argument;
    void *session = self->target->open_session();
    for (size_t turn = 0; phase != OVER; turn++) {
        /* No two digests are alike, and the threads start at keys far apart. */
        const size_t words[] = {turn, self->number};
        sample made = {.key = (turn + self->number * 7919) % self->target->key_count};
        memset(made.digest, 0x5a, sizeof made.digest);
        memcpy(made.digest, words, sizeof words);

        const double start = clock_seconds(CLOCK_MONOTONIC);
        const char *failure = self->target->sign(session, made.key, made.digest, made.signature);
        made.latency = clock_seconds(CLOCK_MONOTONIC) - start;
        if (phase == MEASURING)
            record(self, &made, failure);
    }
    return NULL;
}

static void pause_for(double seconds)
{
    const time_t whole = (time_t)seconds;
    nanosleep(&(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}, NULL);
}

static void set_real(json_t *report, const char *name, double value)
{
    json_object_set_new(report, name, json_real(value));
}

static void measure_window(const settings *given, json_t *report)
{
    double watched[MAX_WATCHED];
    for (size_t n = 0; n < given->watched_count; n++)
        watched[n] = clock_seconds(given->watched[n]);
    const double own = clock_seconds(CLOCK_PROCESS_CPUTIME_ID);
    const double start = clock_seconds(CLOCK_MONOTONIC);
    phase = MEASURING;
    pause_for(given->seconds);
    phase = OVER;
    set_real(report, "seconds", clock_seconds(CLOCK_MONOTONIC) - start);
    set_real(report, "own_cpu", clock_seconds(CLOCK_PROCESS_CPUTIME_ID) - own);
    json_t *spent = json_array();
    for (size_t n = 0; n < given->watched_count; n++)
        json_array_append_new(spent, json_real(clock_seconds(given->watched[n]) - watched[n]));
    json_object_set_new(report, "watched_cpu", spent);
}

static int compare_seconds(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void judge(const worker *workers, size_t threads, json_t *report)
{
    double *latencies = NULL;
    size_t count = 0, failures = 0;
    const char *failure = "";
    for (const worker *one = workers; one < workers + threads; one++) {
        latencies = must_resize(latencies, count + one->count, sizeof *latencies);
        for (const sample *made = one->samples; made < one->samples + one->count; made++) {
            demand(reference_verifies(one->target->public_keys[made->key], made->digest,
                                      made->signature),
                   "a signature", "it does not verify");
            latencies[count++] = made->latency;
        }
        failures += one->failures;
        if (one->failures > 0)
            failure = one->first_failure;
    }
    demand(count > 0, "nothing was signed", failures > 0 ? failure : "the window is too short");
    qsort(latencies, count, sizeof *latencies, compare_seconds);
    set_real(report, "p50", latencies[count / 2]);
    set_real(report, "p99", latencies[count * 99 / 100]);
    json_object_set_new(report, "signatures", json_integer((json_int_t)count));
    json_object_set_new(report, "failures", json_integer((json_int_t)failures));
    json_object_set_new(report, "failure", json_string(failure));
    free(latencies);
}

static void run(const settings *given, const target *signer, json_t *report)
{
    worker *workers = must_resize(NULL, given->threads, sizeof *workers);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    const double unit_before = reference_unit();
    for (size_t n = 0; n < given->threads; n++) {
        workers[n] = (worker){.number = n, .target = signer};
        const int failure = pthread_create(&workers[n].thread, &attributes, work, &workers[n]);
        demand(failure == 0, "cannot start a thread", strerror(failure));
    }
    pause_for(given->warm_up);
    measure_window(given, report);
    for (size_t n = 0; n < given->threads; n++)
        pthread_join(workers[n].thread, NULL);
    set_real(report, "unit", (unit_before + reference_unit()) / 2);
    judge(workers, given->threads, report);
    for (size_t n = 0; n < given->threads; n++)
        free(workers[n].samples);
    free(workers);
}

static double number_within(const char *text, double least, double most)
{
    char *end;
    const double number = strtod(text, &end);
    demand(end != text && !*end && number >= least && number <= most, text,
           "not a number within the limits");
    return number;
}

static void watch(settings *given, const char *pid)
{
    demand(given->watched_count < MAX_WATCHED, pid, "too many processes to watch");
    demand(clock_getcpuclockid((pid_t)number_within(pid, 1, INT32_MAX),
                               &given->watched[given->watched_count++]) == 0,
           pid, "no such process");
}

static settings parse(int count, char **words)
{
    static const struct option options[] = {{"config", required_argument, NULL, 'c'},
                                            {"module", required_argument, NULL, 'm'},
                                            {"key", required_argument, NULL, 'k'},
                                            {"pin", required_argument, NULL, 'p'},
                                            {"threads", required_argument, NULL, 't'},
                                            {"warm-up", required_argument, NULL, 'u'},
                                            {"seconds", required_argument, NULL, 's'},
                                            {"watch", required_argument, NULL, 'w'},
                                            {0}};
    settings given = {.threads = 1, .warm_up = 0.5, .seconds = 2};
    for (int option; (option = getopt_long(count, words, "", options, NULL)) != -1;) {
        demand(option != '?', "usage", usage);
        if (option == 'c')
            given.config = optarg;
        else if (option == 'm')
            given.module = optarg;
        else if (option == 'k')
            given.key = optarg;
        else if (option == 'p')
            given.pin = optarg;
        else if (option == 't')
            given.threads = (size_t)number_within(optarg, 1, MAX_THREADS);
        else if (option == 'u')
            given.warm_up = number_within(optarg, 0, MAX_SECONDS);
        else if (option == 's')
            given.seconds = number_within(optarg, 0, MAX_SECONDS);
        else
            watch(&given, optarg);
    }
    demand(optind == count && (!given.module || (given.key && !given.config)), "usage", usage);
    return given;
}

int main(int count, char **words)
{
    const settings given = parse(count, words);
    json_t *report = json_object();
    if (given.module || given.config) {
        const target signer = given.module ? target_of_module(given.module, given.pin, given.key)
                                           : target_of_cluster(given.config, given.key);
        run(&given, &signer, report);
    } else {
        set_real(report, "unit", reference_unit());
    }
    demand(json_dumpf(report, stdout, 0) == 0 && puts("") >= 0, "cannot print", "output failed");
    json_decref(report);
    return 0;
}
