#include "service/daemon.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "config/cluster_file.h"
#include "service/log.h"

/* Settings. */

static neph_result check_address(const char *address, neph_error *error)
{
    char host[NEPH_MAX_HOST + 1];
    uint16_t port;
    return neph_address_split(host, &port, address, error) == NEPH_OK ? NEPH_OK : NEPH_ERR_ARGUMENT;
}

static neph_result read_listen(void *target, neph_value value, neph_error *error)
{
    neph_daemon_config *config = target;
    NEPH_TRY(check_address(value.text, error));
    snprintf(config->listen, sizeof config->listen, "%s", value.text);
    return NEPH_OK;
}

static neph_result check_metrics(const char *address, neph_error *error)
{
    return strcasecmp(address, "off") == 0 ? NEPH_OK : check_address(address, error);
}

static neph_result read_metrics(void *target, neph_value value, neph_error *error)
{
    neph_daemon_config *config = target;
    NEPH_TRY(check_metrics(value.text, error));
    snprintf(config->metrics, sizeof config->metrics, "%s", value.text);
    return NEPH_OK;
}

neph_result neph_daemon_configure(const neph_daemon *daemon, neph_daemon_config *config,
                                  const char *path, const neph_setting *own, size_t count,
                                  neph_error *error)
{
    if (!neph_path_exists(path))
        return NEPH_FAIL(error, NEPH_ERR_CONFIG,
                         "there is no configuration file %s: make one with nephele-%s init DIR",
                         path, daemon->role);
    config->metrics[0] = '\0';
    unsigned format = NEPH_CONFIG_FORMAT;
    const neph_setting shared[] = {
        {"format", neph_setting_format, &format, .optional = true},
        {"listen", read_listen, config, .fallback = daemon->listen},
        {"metrics", read_metrics, config, .optional = true},
        {"identity", neph_setting_path, &config->identity_file, .fallback = "identity"},
        {"cluster", neph_setting_path, &config->cluster_file, .fallback = "cluster"},
        {"log_level", neph_setting_level, &config->log_level, .fallback = "info"},
    };
    neph_setting all[NEPH_MAX_SETTINGS];
    NEPH_REQUIRE(count <= NEPH_COUNT(all) - NEPH_COUNT(shared), NEPH_ERR_ARGUMENT);
    memcpy(all, shared, sizeof shared);
    memcpy(all + NEPH_COUNT(shared), own, count * sizeof *own);
    NEPH_TRY(neph_settings_read(path, NEPH_MAX_CONFIG, all, NEPH_COUNT(shared) + count, error));
    neph_log_set_level(config->log_level);
    return NEPH_OK;
}

neph_result neph_daemon_read_documents(neph_buffer *documents, const neph_daemon_config *config,
                                       neph_error *error)
{
    NEPH_CLEANUP(neph_chain_free) neph_chain chain = {0};
    NEPH_TRY(neph_cluster_file_read(&chain, config->cluster_file.text, error));
    return neph_chain_write(documents, &chain);
}

/* `init`. */

neph_result neph_daemon_init_begin(const neph_daemon *daemon, const neph_daemon_init *init,
                                   const char *own_lines, neph_path *path, neph_error *error)
{
    const char *listen = init->listen ? init->listen : daemon->listen;
    NEPH_TRY(check_address(listen, error));
    const char *metrics = init->metrics ? init->metrics : daemon->metrics;
    NEPH_TRY(check_metrics(metrics, error));
    char name[32], text[2048];
    snprintf(name, sizeof name, "%s.conf", daemon->role);
    snprintf(text, sizeof text,
             "# A Nephele %s. Paths are relative to this file.\n"
             "listen = %s\n"
             "identity = identity\n"
             "cluster = cluster\n"
             "%s\n"
             "# Where /metrics and /health are served, or off.\n"
             "%smetrics = %s\n\n"
             "# error, warning, info or debug.\n"
             "# log_level = info\n",
             daemon->role, listen, own_lines, init->metrics ? "" : "# ", metrics);
    return neph_init_begin(&init->init, name, text, path, error);
}

neph_result neph_daemon_init_agrees(const char *path, const char *name, const char *set,
                                    const char *given, neph_error *error)
{
    if (!given || strcasecmp(given, set) == 0)
        return NEPH_OK;
    return NEPH_FAIL(error, NEPH_ERR_CONFIG,
                     "%s already has %s = %s: edit it there, or leave out --%s", path, name, set,
                     name);
}

neph_result neph_daemon_init_check(const char *path, const neph_daemon_config *config,
                                   const neph_daemon_init *given, neph_error *error)
{
    NEPH_TRY(neph_daemon_init_agrees(path, "listen", config->listen, given->listen, error));
    return neph_daemon_init_agrees(path, "metrics",
                                   config->metrics[0] ? config->metrics : "its default",
                                   given->metrics, error);
}

/* The command line. */

enum {
    CONFIG,
    LISTEN,
    METRICS,
    BACKEND,
    CLUSTER,
    FINGERPRINT,
    HELP,
    CHECK,
    VERSION,
    OPTIONS
};

static const struct option options[] = {
    {"config", required_argument, NULL, CONFIG},
    {"listen", required_argument, NULL, LISTEN},
    {"metrics", required_argument, NULL, METRICS},
    {"backend", required_argument, NULL, BACKEND},
    {"cluster", required_argument, NULL, CLUSTER},
    {"fingerprint", required_argument, NULL, FINGERPRINT},
    {"help", no_argument, NULL, HELP},
    {"check", no_argument, NULL, CHECK},
    {"version", no_argument, NULL, VERSION},
    {0},
};

static void print_help(const neph_daemon *daemon)
{
    const char *role = daemon->role;
    printf("Usage: nephele-%s --config FILE [--check]\n"
           "       nephele-%s init DIR [OPTION...]\n\n%s"
           "It stays in the foreground, logs to standard error and stops on SIGTERM.\n"
           "With --check it only reads its files, and prints where it would listen.\n\n"
           "init makes what DIR lacks (%s.conf and an identity) and prints the public\n"
           "identity. Once the cluster exists, run it again to pin the cluster.\n\n"
           "Options of init:\n"
           "  --listen ADDRESS     host:port or [IPv6]:port; by default %s\n"
           "  --metrics ADDRESS    for /metrics and /health, or off; by default %s\n%s"
           "  --cluster FILE       the cluster file to pin\n"
           "  --fingerprint HEX    its fingerprint, from an administrator\n\n"
           "--help shows this text, and --version the release.\n",
           role, role, daemon->summary, role, daemon->listen, daemon->metrics,
           daemon->has_backend ? "  --backend NAME       plain (the default), sgx or sgx-sim\n"
                               : "");
}

static neph_result read_options(const neph_daemon *daemon, const char *given[OPTIONS], int argc,
                                char **argv, neph_error *error)
{
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        option = option == 'h' ? HELP : option;
        if (option == ':' || (option < HELP && !*optarg))
            return NEPH_FAIL(error, NEPH_ERR_ARGUMENT, "--%s needs a value",
                             options[option == ':' ? optopt : option].name);
        if (option == BACKEND && !daemon->has_backend)
            return NEPH_FAIL(error, NEPH_ERR_ARGUMENT, "only a node has a --backend");
        if (option == '?' && optopt >= OPTIONS)
            return NEPH_FAIL(error, NEPH_ERR_ARGUMENT, "unknown option -%c", optopt);
        if (option == '?')
            return NEPH_FAIL(error, NEPH_ERR_ARGUMENT, "unknown option %s", argv[optind - 1]);
        if (given[option])
            return NEPH_FAIL(error, NEPH_ERR_ARGUMENT, "--%s is given twice", options[option].name);
        given[option] = option < HELP ? optarg : "";
    }
    return NEPH_OK;
}

static neph_result run(const neph_daemon *daemon, int argc, char **argv, neph_error *error)
{
    const char *given[OPTIONS] = {0};
    NEPH_TRY(read_options(daemon, given, argc, argv, error));
    if (given[HELP])
        print_help(daemon);
    else if (given[VERSION])
        printf("nephele-%s " NEPH_RELEASE "\n", daemon->role);
    if (given[HELP] || given[VERSION])
        return NEPH_OK;

    if (argc - optind == 2 && strcmp(argv[optind], "init") == 0 && !given[CONFIG] &&
        !given[CHECK]) {
        const neph_daemon_init init = {{argv[optind + 1], given[CLUSTER], given[FINGERPRINT]},
                                       given[LISTEN],
                                       given[METRICS],
                                       given[BACKEND]};
        return daemon->init(&init, error);
    }
    if (argc > optind || !given[CONFIG])
        return NEPH_FAIL(error, NEPH_ERR_ARGUMENT, "give either --config FILE or init DIR");
    for (int option = LISTEN; option <= FINGERPRINT; option++)
        if (given[option])
            return NEPH_FAIL(error, NEPH_ERR_ARGUMENT, "--%s is an option of init",
                             options[option].name);
    return (given[CHECK] ? daemon->check : daemon->serve)(given[CONFIG], error);
}

int neph_daemon_main(const neph_daemon *daemon, int argc, char **argv)
{
    /* The second also keeps other processes of the same user from reading this one's memory. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    prctl(PR_SET_DUMPABLE, 0);

    neph_error error = {{0}};
    const neph_result result = run(daemon, argc, argv, &error);
    if (result == NEPH_OK)
        return 0;
    if (!error.text[0])
        neph_error_set(&error, "%s", neph_result_text(result));
    if (result == NEPH_ERR_ARGUMENT)
        neph_error_set(&error, "%s; see \"nephele-%s --help\"", error.text, daemon->role);
    fprintf(stderr, "nephele-%s: %s\n", daemon->role, error.text);
    return result == NEPH_ERR_ARGUMENT ? 2 : 1;
}
