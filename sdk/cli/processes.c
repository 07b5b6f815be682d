/* jiffy top, attach, wait and kill. Carries guest-controlled arguments and results. */
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/terminal.h"
#include "common/text.h"
#include "sdk/cli/call.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/print/encode.h"
#include "sdk/cli/print/output.h"

#define TOP_FORMAT "%-8s %-12s %-16s "

static json_t *describe(const jiffy_process_info *info)
{
    json_t *arguments = output_need(json_array());
    for (const char *const *word = info->arguments; *word; word++)
        json_array_append_new(arguments, encode_text(*word, strlen(*word)));
    return json_pack("{sIsosIsbsbsbsosbsb}", "id", (json_int_t)info->id, "arguments", arguments,
                     "started", (json_int_t)info->started, "running", info->is_running, "has_input",
                     info->has_input, "has_terminal", info->has_terminal, "exit_code",
                     info->is_running ? json_null() : json_integer(info->exit_code), "timed_out",
                     info->timed_out, "oom_killed", info->oom_killed);
}

static void print_line(const jiffy_process_info *info)
{
    char id[16], state[32] = "running", shown[1024];
    snprintf(id, sizeof(id), "%u", info->id);
    if (!info->is_running)
        snprintf(state, sizeof(state), "exited %d", info->exit_code);
    printf(TOP_FORMAT, id, state, output_time(info->started));
    for (const char *const *word = info->arguments; *word; word++) {
        text_escape(shown, sizeof(shown), *word, strlen(*word));
        printf(" %s", shown);
    }
    putchar('\n');
}

static bool list(jiffy_sandbox *sandbox, const struct options *options, jiffy_error *error)
{
    jiffy_process_info **infos = jiffy_sandbox_processes(sandbox, error);
    if (!infos)
        return false;
    json_t *all = options->json ? output_need(json_array()) : NULL;
    if (!all)
        printf(TOP_FORMAT " COMMAND\n", "ID", "STATE", "STARTED");
    for (jiffy_process_info **info = infos; *info; info++)
        if (all)
            json_array_append_new(all, describe(*info));
        else
            print_line(*info);
    if (all)
        output_json(all);
    jiffy_free(infos);
    return true;
}

int command_top(const struct options *options)
{
    return command_in_sandbox(options, list);
}

static bool take_id(const struct options *options, uint32_t *id, jiffy_error *error)
{
    const char *text = options->operands.items[1];
    size_t length = strlen(text);
    *id = (uint32_t)strtoul(text, NULL, 10);
    return (length > 0 && length < 10 && strspn(text, "0123456789") == length) ||
           error_set(error, JIFFY_ERROR_INVALID,
                     "'%.80s' is not the id of a process; jiffy top lists them", text);
}

static bool send_signal(jiffy_sandbox *sandbox, const struct options *options, jiffy_error *error)
{
    uint32_t id;
    return take_id(options, &id, error) &&
           jiffy_sandbox_signal(sandbox, id, options->signal ? options->signal : SIGKILL, error) &&
           output_done(jiffy_sandbox_id(sandbox));
}

int command_kill(const struct options *options)
{
    return command_in_sandbox(options, send_signal);
}

static bool has_terminal(jiffy_sandbox *sandbox, uint32_t id)
{
    jiffy_process_info **infos = jiffy_sandbox_processes(sandbox, NULL), **info = infos;
    while (info && *info && (*info)->id != id)
        info++;
    bool has_one = info && *info && (*info)->has_terminal;
    jiffy_free(infos);
    return has_one;
}

static bool attach(struct call *call, jiffy_sandbox *sandbox, uint32_t id,
                   const struct options *options, jiffy_error *error)
{
    uint32_t flags = options->interactive ? JIFFY_COMMAND_INPUT : 0;
    if (options->interactive && has_terminal(sandbox, id))
        flags |= JIFFY_COMMAND_TERMINAL;
    jiffy_process *process =
        jiffy_sandbox_attach(sandbox, id, options->interactive ? JIFFY_ATTACH_INPUT : 0, error);
    uint16_t rows, columns;
    terminal_size(&rows, &columns);
    if (process && (flags & JIFFY_COMMAND_TERMINAL))
        jiffy_process_resize(process, rows, columns);
    return call_relay(call, process, (struct relay_options){flags, .is_visitor = true}, options,
                      error);
}

static bool await(struct call *call, jiffy_sandbox *sandbox, uint32_t id,
                  const struct options *options, jiffy_error *error)
{
    uint64_t timeout_ms = options->timeout_ms;
    jiffy_result *result = jiffy_sandbox_wait(
        sandbox, id, timeout_ms && timeout_ms < INT_MAX ? (int)timeout_ms : -1, error);
    if (!result)
        return false;
    call->result = *result;
    if (!buffer_append(&call->output, result->output, result->output_size) ||
        !buffer_append(&call->errors, result->errors, result->errors_size))
        output_need(NULL);
    jiffy_result_free(result);
    return true;
}

typedef bool follower(struct call *call, jiffy_sandbox *sandbox, uint32_t id,
                      const struct options *options, jiffy_error *error);

static int follow(const struct options *options, follower *way)
{
    jiffy_error error;
    struct call call = {0};
    uint32_t id;
    jiffy_sandbox *sandbox = take_id(options, &id, &error)
                                 ? jiffy_kept_attach(options->operands.items[0], &error)
                                 : NULL;
    bool has_ended = sandbox && way(&call, sandbox, id, options, &error);
    if (has_ended)
        call_describe_sandbox(&call, sandbox, options);
    jiffy_sandbox_close(sandbox);
    return call_report(&call, options, has_ended ? NULL : &error);
}

int command_attach(const struct options *options)
{
    return follow(options, attach);
}

int command_wait(const struct options *options)
{
    return follow(options, await);
}
