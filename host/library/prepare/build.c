/*
 * Has jiffy-build make an image from a Dockerfile. That is a client of this library, in the
 * language of the parser that it uses, and has the caller's rights and environment.
 *
 * Its standard input is a sequenced-packet socket. It gets one message of NAME=VALUE strings, and
 * gives up when the socket closes. Each message back is one of the letters below, and bytes.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "host/library/system/cancel.h"
#include "host/library/system/helper.h"

#define PROGRAM "jiffy-build"
#define MESSAGE_SIZE_MAX (128 << 10)

enum {
    SAYS_STEP = 'S',
    SAYS_OUTPUT = 'O',
    SAYS_ERRORS = 'E',
    SAYS_FAILURE = 'F', /* the name of a jiffy_code, a space, and the message */
    SAYS_DONE = 'D',
};

static void add_text(FILE *request, const char *name, const char *value)
{
    if (value)
        fprintf(request, "%s=%s%c", name, value, '\0');
}

static void add_texts(FILE *request, const char *name, const char *const *values)
{
    for (; values && *values; values++)
        add_text(request, name, *values);
}

static void add_number(FILE *request, const char *name, uint64_t value)
{
    if (value)
        fprintf(request, "%s=%" PRIu64 "%c", name, value, '\0');
}

static bool add_network(FILE *request, const jiffy_network_options *given, jiffy_error *error)
{
    jiffy_network_options network;
    const jiffy_sandbox_options trial = JIFFY_OPTIONS(jiffy_sandbox_options, .network = given);
    if (!jiffy_sandbox_check_options(&trial, error) ||
        !error_check_options(&network, sizeof(network), given, error))
        return false;
    add_texts(request, "allow", network.allow);
    add_text(request, "net_log", network.log);
    add_number(request, "net_rate", network.rate);
    add_number(request, "connection_limit", network.connection_limit);
    for (const jiffy_secret *const *secret = network.secrets; secret && *secret; secret++) {
        add_text(request, "secret", (*secret)->name);
        add_text(request, "secret_value", (*secret)->value);
        add_texts(request, "secret_host", (*secret)->hosts);
    }
    return true;
}

static void add_options(FILE *request, const jiffy_build_options *options)
{
    add_text(request, "dockerfile", options->dockerfile);
    add_texts(request, "argument", options->build_arguments);
    add_text(request, "target", options->target);
    add_number(request, "no_cache", options->flags & JIFFY_BUILD_NO_CACHE);
    add_number(request, "pull", options->flags & JIFFY_BUILD_PULL);
    add_number(request, "cpus", options->cpus);
    add_number(request, "memory", options->memory_size);
    add_number(request, "disk_size", options->disk_size);
    add_text(request, "kernel", options->kernel);
    add_number(request, "timeout_ms", options->timeout_ms);
    for (uint32_t wall = 1; jiffy_layer_name(wall); wall <<= 1)
        add_text(request, "unsafe_without",
                 options->unsafe_without & wall ? jiffy_layer_name(wall) : NULL);
}

static bool take_failure(const char *text, jiffy_error *error)
{
    size_t length = strcspn(text, " ");
    jiffy_code code = JIFFY_ERROR_CANCELLED;
    while (code > JIFFY_ERROR_INVALID && strncmp(text, jiffy_code_name(code), length) != 0)
        code--;
    return error_set(error, code, "%s", text + length + (text[length] != '\0'));
}

static bool follow(int socket, char *message, const jiffy_build_options *options,
                   jiffy_error *error)
{
    while (cancel_await(socket, CLOCK_NEVER, error)) {
        ssize_t size = io_receive_message(socket, message, MESSAGE_SIZE_MAX, NULL, 0, CLOCK_NEVER);
        if (size <= 0)
            return error_set(error, JIFFY_ERROR_SYSTEM,
                             PROGRAM
                             " crashed or was killed; run it by itself to see whether it starts");
        message[size] = '\0';
        jiffy_event event = {*message == SAYS_OUTPUT ? JIFFY_EVENT_OUTPUT : JIFFY_EVENT_ERRORS,
                             message + 1, (size_t)size - 1};
        if (*message == SAYS_DONE)
            return true;
        if (*message == SAYS_FAILURE)
            return take_failure(event.data, error);
        if (*message == SAYS_STEP && options->on_progress)
            options->on_progress(options->context, event.data);
        if (*message != SAYS_STEP && options->on_output)
            options->on_output(options->context, &event);
    }
    return false;
}

static bool run(const char *request, size_t size, const jiffy_build_options *options,
                jiffy_error *error)
{
    char program[PATH_MAX];
    int ends[2];
    if (size > MESSAGE_SIZE_MAX)
        return error_set(error, JIFFY_ERROR_LIMIT, "a build's options may take %d KiB in all",
                         MESSAGE_SIZE_MAX >> 10);
    if (!paths_companion(program, PROGRAM, "build", error))
        return false;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, "cannot make a socket");
    pid_t pid = helper_spawn(JIFFY_STRINGS(program), environ, ends[1], -1, error);
    close(ends[1]);
    char *message = pid > 0 ? malloc(MESSAGE_SIZE_MAX + 1) : NULL;
    if (message)
        io_send_message(ends[0], request, size, NULL, 0, CLOCK_NEVER);
    bool is_built =
        pid > 0 && (message ? follow(ends[0], message, options, error) : error_memory(error));
    free(message);
    close(ends[0]);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return is_built;
}

bool jiffy_image_build(const char *name, const char *context_folder,
                       const jiffy_build_options *given, jiffy_error *error)
{
    jiffy_build_options options;
    if (!error_check_options(&options, sizeof(options), given, error) ||
        !error_check_flags(options.flags, JIFFY_BUILD_NO_CACHE | JIFFY_BUILD_PULL, error))
        return false;
    char *text = NULL;
    size_t size;
    FILE *request = open_memstream(&text, &size);
    if (!request)
        return error_memory(error);
    add_text(request, "name", name ? name : "");
    add_text(request, "context", context_folder ? context_folder : ".");
    add_options(request, &options);
    bool is_valid = add_network(request, options.network, error);
    is_valid = (fclose(request) == 0 || error_memory(error)) && is_valid;
    bool is_built = is_valid && run(text, size, &options, error);
    if (text)
        explicit_bzero(text, size);
    free(text);
    return is_built;
}
