/* Single files in a sandbox, and its logs. Carries guest-controlled bytes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/io.h"
#include "common/wire/agent.h"
#include "common/wire/files/tree.h"
#include "host/library/agent/request.h"
#include "host/library/sandbox/sandbox.h"
#include "host/library/untrusted/listing.h"
#include "host/library/vm/network.h"

#define LISTING_MAX (64 << 20)

void jiffy_free(void *memory)
{
    free(memory);
}

static bool prepare(jiffy_command *command, const char *const *arguments,
                    const jiffy_file_options *given, jiffy_error *error)
{
    jiffy_file_options options;
    if (!error_check_options(&options, sizeof(options), given, error))
        return false;
    *command = request_builtin(arguments);
    request_act_as(command, options.as_user);
    return true;
}

/* `limit` bounds what it may print. */
static jiffy_result *ask(jiffy_sandbox *sandbox, const char *const *arguments, size_t limit,
                         const jiffy_file_options *options, jiffy_error *error)
{
    jiffy_command command;
    if (!prepare(&command, arguments, options, error))
        return NULL;
    command.output_limit = command.output_quota = limit;
    jiffy_result *result = jiffy_sandbox_run(sandbox, &command, error);
    if (result && request_check_builtin(&command, result, error))
        return result;
    jiffy_result_free(result);
    return NULL;
}

static char *copy_bytes(const char *bytes, size_t count, size_t *size, jiffy_error *error)
{
    char *copy = malloc(count + 1);
    if (!copy) {
        error_memory(error);
        return NULL;
    }
    *(char *)mempcpy(copy, bytes, count) = '\0';
    if (size)
        *size = count;
    return copy;
}

static char *read_output(jiffy_sandbox *sandbox, const char *const *arguments, size_t limit,
                         size_t *size, const jiffy_file_options *options, jiffy_error *error)
{
    jiffy_result *result = ask(sandbox, arguments, limit, options, error);
    char *bytes = result ? copy_bytes(result->output, result->output_size, size, error) : NULL;
    jiffy_result_free(result);
    return bytes;
}

char *jiffy_file_read_with(jiffy_sandbox *sandbox, const char *path, size_t limit, size_t *size,
                           const jiffy_file_options *options, jiffy_error *error)
{
    return read_output(sandbox, JIFFY_STRINGS("read", path), limit ? limit : REQUEST_SIZE_LIMIT,
                       size, options, error);
}

static char *read_network_log(jiffy_sandbox *sandbox, size_t *size, jiffy_error *error)
{
    struct sandbox_status status; /* for a kept one, whose network another program may change */
    if (!sandbox->options && !sandbox->driver->status(sandbox, &status, error))
        return NULL;
    const struct network_plan *network = sandbox->network;
    if (!network || *network->settings.tap)
        return copy_bytes("", 0, size, error);
    int journal = sandbox->driver->open_journal(sandbox, error);
    char *lines = journal >= 0 ? network_read_journal(journal, size, error) : NULL;
    io_close(&journal);
    return lines;
}

char *jiffy_sandbox_log(jiffy_sandbox *sandbox, jiffy_log log, size_t *size, jiffy_error *error)
{
    struct sandbox_status status;
    if (log == JIFFY_LOG_OUTPUT)
        return read_output(sandbox, JIFFY_STRINGS("log"), AGENT_LOG_SIZE, size, NULL, error);
    if (log == JIFFY_LOG_NETWORK)
        return read_network_log(sandbox, size, error);
    if (log != JIFFY_LOG_CONSOLE)
        error_set(error, JIFFY_ERROR_INVALID, "the log is not a jiffy_log");
    else if (sandbox->driver->status(sandbox, &status, error))
        return copy_bytes(status.console, status.console_size, size, error);
    return NULL;
}

static bool change(jiffy_sandbox *sandbox, const char *const *arguments, const void *input,
                   size_t input_size, const jiffy_file_options *options, jiffy_error *error)
{
    jiffy_command command;
    if (!prepare(&command, arguments, options, error))
        return false;
    command.input = input;
    command.input_size = input_size;
    command.output_limit = command.output_quota = 1;
    return sandbox_run_builtin(sandbox, &command, error);
}

bool jiffy_file_write_with(jiffy_sandbox *sandbox, const char *path, const void *data, size_t size,
                           uint32_t mode, const jiffy_file_options *options, jiffy_error *error)
{
    char octal[16];
    snprintf(octal, sizeof(octal), "%o", mode & ALLPERMS);
    return change(sandbox, JIFFY_STRINGS("write", path, octal), data, size, options, error);
}

bool jiffy_file_remove_with(jiffy_sandbox *sandbox, const char *path,
                            const jiffy_file_options *options, jiffy_error *error)
{
    return change(sandbox, JIFFY_STRINGS("remove", path), NULL, 0, options, error);
}

jiffy_file_info *jiffy_file_stat_with(jiffy_sandbox *sandbox, const char *path,
                                      const jiffy_file_options *options, jiffy_error *error)
{
    jiffy_result *result =
        ask(sandbox, JIFFY_STRINGS("stat", path), sizeof(struct tree_entry), options, error);
    jiffy_file_info *info =
        result ? listing_parse_one(result->output, result->output_size, error) : NULL;
    jiffy_result_free(result);
    return info;
}

jiffy_file_info **jiffy_file_list_with(jiffy_sandbox *sandbox, const char *path,
                                       const jiffy_file_options *options, jiffy_error *error)
{
    jiffy_result *result = ask(sandbox, JIFFY_STRINGS("list", path), LISTING_MAX, options, error);
    jiffy_file_info **list =
        result ? listing_parse(result->output, result->output_size, error) : NULL;
    jiffy_result_free(result);
    return list;
}

char *jiffy_file_read_range(jiffy_sandbox *sandbox, const char *path, uint64_t offset,
                            size_t length, size_t *size, const jiffy_file_options *options,
                            jiffy_error *error)
{
    char from[24], count[24];
    snprintf(from, sizeof(from), "%llu", (unsigned long long)offset);
    snprintf(count, sizeof(count), "%zu", length);
    return read_output(sandbox, JIFFY_STRINGS("read", path, from, count), length ? length : 1, size,
                       options, error);
}

bool jiffy_file_append(jiffy_sandbox *sandbox, const char *path, const void *data, size_t size,
                       const jiffy_file_options *options, jiffy_error *error)
{
    return change(sandbox, JIFFY_STRINGS("append", path, "0"), data, size, options, error);
}

bool jiffy_file_make_folder(jiffy_sandbox *sandbox, const char *path, uint32_t mode,
                            const jiffy_file_options *options, jiffy_error *error)
{
    char octal[16];
    snprintf(octal, sizeof(octal), "%o", mode & ALLPERMS);
    return change(sandbox, JIFFY_STRINGS("mkdir", path, octal), NULL, 0, options, error);
}

bool jiffy_file_rename(jiffy_sandbox *sandbox, const char *path, const char *new_path,
                       const jiffy_file_options *options, jiffy_error *error)
{
    return change(sandbox, JIFFY_STRINGS("rename", path, new_path), NULL, 0, options, error);
}

char *jiffy_file_resolve(jiffy_sandbox *sandbox, const char *path,
                         const jiffy_file_options *options, jiffy_error *error)
{
    return read_output(sandbox, JIFFY_STRINGS("resolve", path), PATH_MAX, NULL, options, error);
}

char *jiffy_file_read(jiffy_sandbox *sandbox, const char *path, size_t limit, size_t *size,
                      jiffy_error *error)
{
    return jiffy_file_read_with(sandbox, path, limit, size, NULL, error);
}

bool jiffy_file_write(jiffy_sandbox *sandbox, const char *path, const void *data, size_t size,
                      uint32_t mode, jiffy_error *error)
{
    return jiffy_file_write_with(sandbox, path, data, size, mode, NULL, error);
}

bool jiffy_file_remove(jiffy_sandbox *sandbox, const char *path, jiffy_error *error)
{
    return jiffy_file_remove_with(sandbox, path, NULL, error);
}

jiffy_file_info *jiffy_file_stat(jiffy_sandbox *sandbox, const char *path, jiffy_error *error)
{
    return jiffy_file_stat_with(sandbox, path, NULL, error);
}

jiffy_file_info **jiffy_file_list(jiffy_sandbox *sandbox, const char *path, jiffy_error *error)
{
    return jiffy_file_list_with(sandbox, path, NULL, error);
}
