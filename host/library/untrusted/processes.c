/* The agent's list of commands. Reads guest-controlled bytes. */
#include "host/library/untrusted/processes.h"

#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "host/library/untrusted/frame.h"

static jiffy_process_info describe(const struct agent_process *process, const char **arguments)
{
    bool is_running = process->flags & AGENT_PROCESS_RUNNING;
    struct agent_exited exited = is_running ? (struct agent_exited){0} : process->exited;
    return (jiffy_process_info){
        .id = process->id,
        .arguments = arguments,
        .started = process->started,
        .is_running = is_running,
        .has_input = process->flags & AGENT_PROCESS_INPUT,
        .has_terminal = process->flags & AGENT_PROCESS_TERMINAL,
        .exit_code = frame_exit_code(&exited),
        .signal = (int)exited.signal,
        .timed_out = exited.flags & AGENT_EXITED_TIMED_OUT,
        .oom_killed = exited.flags & AGENT_EXITED_OOM_KILLED,
    };
}

/* Takes one off the front of the list, and leaves its arguments there. */
static bool take_process(const char **list, const char *end, struct agent_process *process)
{
    if ((size_t)(end - *list) < sizeof(*process))
        return false;
    memcpy(process, *list, sizeof(*process));
    *list += sizeof(*process);
    return process->arguments_size <= end - *list && frame_check_status(&process->exited);
}

/*
 * The allocation holds the pointers, the descriptions, the arguments' pointers and their text. A
 * process's header makes up for the NULL after its arguments, and for the NUL of the last.
 */
jiffy_process_info **processes_parse(const char *list, size_t size, jiffy_error *error)
{
    const char *end = list + size;
    size_t most = size / sizeof(struct agent_process);
    jiffy_process_info **pointers =
        calloc(1, (most + 1 + size) * sizeof(void *) + most * sizeof(**pointers) + size);
    if (!pointers) {
        error_memory(error);
        return NULL;
    }
    jiffy_process_info *infos = (jiffy_process_info *)(pointers + most + 1);
    const char **arguments = (const char **)(infos + most);
    char *text = (char *)(arguments + size);
    for (size_t count = 0; list < end; count++) {
        struct agent_process process;
        if (!take_process(&list, end, &process)) {
            free(pointers);
            error_set(error, JIFFY_ERROR_GUEST,
                      "the guest's agent garbled its list of processes; discard this sandbox");
            return NULL;
        }
        infos[count] = describe(&process, arguments);
        pointers[count] = &infos[count];
        const char *last = mempcpy(text, list, process.arguments_size);
        for (; text < last; text += strlen(text) + 1)
            *arguments++ = text;
        arguments++;
        list += process.arguments_size;
    }
    return pointers;
}
