/* Commands that somebody else has started, and other streams that last. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/error.h"
#include "host/library/agent/process.h"
#include "host/library/agent/request.h"
#include "host/library/sandbox/sandbox.h"
#include "host/library/untrusted/processes.h"

#define LIST_MAX (8 << 20)
#define NUMBER_SIZE 16

static const char *show(char text[NUMBER_SIZE], uint32_t number)
{
    snprintf(text, NUMBER_SIZE, "%u", number);
    return text;
}

jiffy_process_info **jiffy_sandbox_processes(jiffy_sandbox *sandbox, jiffy_error *error)
{
    jiffy_command command = request_builtin(JIFFY_STRINGS("processes"));
    command.output_limit = command.output_quota = LIST_MAX;
    jiffy_result *result = jiffy_sandbox_run(sandbox, &command, error);
    jiffy_process_info **list = result && request_check_builtin(&command, result, error)
                                    ? processes_parse(result->output, result->output_size, error)
                                    : NULL;
    jiffy_result_free(result);
    return list;
}

jiffy_process *jiffy_sandbox_attach(jiffy_sandbox *sandbox, uint32_t process_id, uint32_t flags,
                                    jiffy_error *error)
{
    char id[NUMBER_SIZE];
    if (!error_check_flags(flags, JIFFY_ATTACH_INPUT | JIFFY_ATTACH_ONLY_NEW, error))
        return NULL;
    jiffy_command command = request_stream(JIFFY_STRINGS(
        "attach", show(id, process_id), flags & JIFFY_ATTACH_ONLY_NEW ? "new" : "replay"));
    if (!(flags & JIFFY_ATTACH_INPUT))
        command.flags &= ~JIFFY_COMMAND_INPUT;
    return jiffy_sandbox_spawn(sandbox, &command, error);
}

static bool check_ended(jiffy_sandbox *sandbox, uint32_t process_id, jiffy_error *error)
{
    jiffy_process_info **list = jiffy_sandbox_processes(sandbox, error);
    bool has_ended = list != NULL;
    for (jiffy_process_info **info = list; has_ended && *info; info++)
        if ((*info)->id == process_id && (*info)->is_running)
            has_ended = process_explain_running(error);
    jiffy_free(list);
    return has_ended;
}

/* However short the time-out, one that has ended gets the time that its output takes. */
jiffy_result *jiffy_sandbox_wait(jiffy_sandbox *sandbox, uint32_t process_id, int timeout_ms,
                                 jiffy_error *error)
{
    jiffy_result *result = NULL;
    jiffy_error failure;
    uint64_t deadline = timeout_ms < 0 ? 0 : clock_deadline(timeout_ms);
    for (bool is_last = false; !result; is_last = true) {
        jiffy_process *process = jiffy_sandbox_attach(sandbox, process_id, 0, &failure);
        struct process_collection plan = {.deadline = deadline};
        result = process ? process_collect(process, &plan, &failure) : NULL;
        jiffy_process_close(process);
        if (!result && (is_last || failure.code != JIFFY_ERROR_LIMIT ||
                        !check_ended(sandbox, process_id, &failure))) {
            error_copy(error, &failure);
            break;
        }
        deadline = clock_limit(sandbox->patience_ms);
    }
    return result;
}

bool jiffy_sandbox_signal(jiffy_sandbox *sandbox, uint32_t process_id, int signal,
                          jiffy_error *error)
{
    char id[NUMBER_SIZE], number[NUMBER_SIZE];
    if (signal <= 0 || signal >= NSIG)
        return error_set(error, JIFFY_ERROR_INVALID, "there is no signal %d; choose from 1 to %d",
                         signal, NSIG - 1);
    jiffy_command command = request_builtin(
        JIFFY_STRINGS("signal", show(id, process_id), show(number, (uint32_t)signal)));
    return sandbox_run_builtin(sandbox, &command, error);
}

jiffy_process *jiffy_sandbox_connect(jiffy_sandbox *sandbox, uint16_t port, jiffy_error *error)
{
    char number[NUMBER_SIZE];
    jiffy_command command = request_stream(JIFFY_STRINGS("connect", show(number, port)));
    command.folder = "/";
    return jiffy_sandbox_spawn(sandbox, &command, error);
}

jiffy_process *jiffy_sandbox_follow_log(jiffy_sandbox *sandbox, jiffy_error *error)
{
    jiffy_command command = request_stream(JIFFY_STRINGS("log", "follow"));
    return jiffy_sandbox_spawn(sandbox, &command, error);
}
