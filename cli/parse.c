#include "cli/parse.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const neph_option config_option = {
    .name = "config",
    .value = "FILE",
    .help = "the configuration; else $NEPHELE_CONFIG, else /etc/nephele/client.conf"};
static const neph_option json_option = {.name = "json", .help = "print JSON"};
static const neph_option help_option = {.name = "help", .help = "show this help", .repeats = true};

/* What is left of a command's name after the call's arguments, or NULL if they do not start it. */
static const char *rest_of_name(const neph_command *command, const neph_call *call)
{
    const char *rest = command->name;
    for (size_t i = 0; i < call->count; i++) {
        const size_t size = strcspn(rest, " ");
        if (size == 0 || size != strlen(call->arguments[i]) ||
            memcmp(rest, call->arguments[i], size) != 0)
            return NULL;
        rest += size + (rest[size] == ' ');
    }
    return rest;
}

static bool is_named(const neph_option *option, const char *name, size_t size)
{
    return option->name && strlen(option->name) == size && memcmp(option->name, name, size) == 0;
}

static const neph_option *find_option(const neph_command *command, const char *name, size_t size)
{
    const neph_option *const shared[] = {&config_option, &json_option, &help_option};
    for (size_t i = 0; i < NEPH_COUNT(shared); i++)
        if (is_named(shared[i], name, size))
            return shared[i];
    for (size_t i = 0; command && i < NEPH_MAX_OPTIONS; i++)
        if (is_named(&command->options[i], name, size))
            return &command->options[i];
    return NULL;
}

/* Takes the option at `*at`, and its value. */
static neph_result take_option(neph_call *call, char **words, size_t count, size_t *at)
{
    const char *word = strcmp(words[*at], "-h") == 0 ? "--help" : words[*at];
    const size_t size = strcspn(word, "=");
    const neph_option *option =
        word[1] == '-' ? find_option(call->command, word + 2, size - 2) : NULL;
    if (!option)
        return NEPH_FAIL(&call->error, NEPH_ERR_ARGUMENT, "unknown option %.*s", (int)size, word);
    const char *value = word[size] ? word + size + 1 : NULL;
    if (value && !option->value)
        return NEPH_FAIL(&call->error, NEPH_ERR_ARGUMENT, "--%s takes no value", option->name);
    if (!value && option->value && *at + 1 < count)
        value = words[++*at];
    if (option->value && (!value || !*value))
        return NEPH_FAIL(&call->error, NEPH_ERR_ARGUMENT, "--%s needs a value: %s", option->name,
                         option->value);
    if (!option->repeats && neph_call_flag(call, option->name))
        return NEPH_FAIL(&call->error, NEPH_ERR_ARGUMENT, "--%s is given twice", option->name);
    call->given[call->given_count++] = (neph_given_option){option->name, value ? value : ""};
    return NEPH_OK;
}

/* Until a command is known, the arguments hold the words of its name so far. */
static neph_result take_word(neph_call *call, const neph_command *const *commands, const char *word)
{
    call->arguments[call->count++] = word;
    if (call->command)
        return NEPH_OK;
    bool started = false;
    for (; *commands; commands++) {
        const char *rest = rest_of_name(*commands, call);
        started = started || rest;
        if (rest && !*rest) {
            call->command = *commands;
            call->count = 0;
            return NEPH_OK;
        }
    }
    if (started)
        return NEPH_OK;
    call->count--;
    return NEPH_FAIL(&call->error, NEPH_ERR_ARGUMENT, "unknown command \"%s\"", word);
}

static neph_result check_call(neph_call *call)
{
    const neph_command *command = call->command;
    if (!command)
        return NEPH_FAIL(&call->error, NEPH_ERR_ARGUMENT, "a command is missing");
    if (call->json && !command->json)
        return NEPH_FAIL(&call->error, NEPH_ERR_ARGUMENT, "%s has no JSON form", command->name);
    if (call->count < command->least)
        return NEPH_FAIL(&call->error, NEPH_ERR_ARGUMENT, "%s needs %s", command->name,
                         command->arguments);
    if (call->count > command->most)
        return NEPH_FAIL(&call->error, NEPH_ERR_ARGUMENT, "one argument too many: \"%s\"",
                         call->arguments[command->most]);
    return NEPH_OK;
}

neph_result neph_call_parse(neph_call *call, const neph_command *const *commands, char **words,
                            size_t count)
{
    call->arguments = calloc(count + 1, sizeof *call->arguments);
    call->given = calloc(count + 1, sizeof *call->given);
    NEPH_REQUIRE(call->arguments && call->given, NEPH_ERR_MEMORY);
    bool options_ended = false;
    for (size_t at = 0; at < count; at++) {
        if (at == 0 && strcmp(words[at], "help") == 0)
            call->help = true;
        else if (options_ended || words[at][0] != '-' || !words[at][1])
            NEPH_TRY(take_word(call, commands, words[at]));
        else if (strcmp(words[at], "--") == 0)
            options_ended = true;
        else
            NEPH_TRY(take_option(call, words, count, &at));
    }
    call->config = neph_call_option(call, "config", NULL);
    call->json = neph_call_flag(call, "json");
    call->help = call->help || neph_call_flag(call, "help");
    return call->help ? NEPH_OK : check_call(call);
}

void neph_call_free(neph_call *call)
{
    free(call->arguments);
    free(call->given);
}

const char *neph_call_option_at(const neph_call *call, const char *name, size_t index)
{
    for (size_t i = 0; i < call->given_count; i++)
        if (strcmp(call->given[i].name, name) == 0 && index-- == 0)
            return call->given[i].value;
    return NULL;
}

const char *neph_call_option(const neph_call *call, const char *name, const char *otherwise)
{
    const char *value = neph_call_option_at(call, name, 0);
    return value ? value : otherwise;
}

bool neph_call_flag(const neph_call *call, const char *name)
{
    return neph_call_option_at(call, name, 0) != NULL;
}

neph_result neph_call_number(neph_call *call, const char *name, uint64_t least, uint64_t most,
                             uint64_t *number)
{
    const char *text = neph_call_option(call, name, NULL);
    if (!text)
        return NEPH_OK;
    errno = 0;
    const uint64_t value = strtoull(text, NULL, 10);
    if (text[strspn(text, "0123456789")] || errno || value < least || value > most)
        return NEPH_FAIL(&call->error, NEPH_ERR_ARGUMENT,
                         "--%s takes a number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", name,
                         least, most, text);
    *number = value;
    return NEPH_OK;
}

neph_result neph_call_choice(neph_call *call, const char *name, const char *const *choices,
                             size_t *index)
{
    const char *text = neph_call_option(call, name, NULL);
    if (!text)
        return NEPH_OK;
    neph_error_set(&call->error, "--%s takes", name);
    for (size_t i = 0; choices[i]; i++) {
        if (strcasecmp(text, choices[i]) == 0) {
            *index = i;
            call->error.text[0] = '\0';
            return NEPH_OK;
        }
        const char *before = i == 0 ? "" : choices[i + 1] ? "," : " or";
        neph_error_set(&call->error, "%s%s %s", call->error.text, before, choices[i]);
    }
    return NEPH_FAIL(&call->error, NEPH_ERR_ARGUMENT, "%s, not \"%s\"", call->error.text, text);
}

static void print_row(int width, const char *first, const char *second, const char *help)
{
    const int used = printf("  %s%s%s", first, second ? " " : "", second ? second : "");
    if (used + 2 > width)
        printf("\n%*s%s\n", width, "", help);
    else
        printf("%*s%s\n", width - used, "", help);
}

static void print_option(const neph_option *option)
{
    char name[64];
    snprintf(name, sizeof name, "--%s", option->name);
    print_row(24, name, option->value, option->help);
}

static void print_command(const neph_command *command)
{
    printf("Usage: nephele %s%s%s [OPTION...]\n\n%s\n", command->name,
           command->arguments ? " " : "", command->arguments ? command->arguments : "",
           command->summary);
    if (command->details)
        printf("\n%s", command->details);
    printf("\nOptions:\n");
    for (size_t i = 0; i < NEPH_MAX_OPTIONS && command->options[i].name; i++)
        print_option(&command->options[i]);
    if (command->json)
        print_option(&json_option);
    print_option(&config_option);
    print_option(&help_option);
}

void neph_call_print_help(const neph_call *call, const neph_command *const *commands)
{
    if (call->command) {
        print_command(call->command);
        return;
    }
    printf("Usage: nephele COMMAND [OPTION...]\n\n"
           "Sign with ECDSA keys that a cluster holds in shares.\n\nCommands:\n");
    for (; *commands; commands++)
        if (rest_of_name(*commands, call))
            print_row(26, (*commands)->name, NULL, (*commands)->summary);
    printf("\n\"nephele COMMAND --help\" describes a command, and \"nephele --version\" names the "
           "release.\nExit status is 0, 1 for a failure, and 2 for a wrong call.\n");
}
