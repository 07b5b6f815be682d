/* Has a sandbox's agent mount its volumes, and write them out. */
#include "host/library/sandbox/mounting.h"

#include <stdio.h>
#include <string.h>

#include "common/error.h"
#include "common/wire/agent.h"
#include "host/library/agent/process.h"
#include "host/library/agent/request.h"
#include "host/library/sandbox/sandbox.h"

#define SEAL_TIMEOUT_MS 60000

/* The default folder may be one that a volume is about to hide. */
static bool tell_agent(const struct mounts *mounts, const struct mount *mount, bool attaches,
                       jiffy_sandbox *sandbox, jiffy_error *error)
{
    char number[16];
    snprintf(number, sizeof(number), "%d", (int)(mount - mounts->items));
    const char *mode = mount->is_read_only ? "ro" : "rw";
    jiffy_command command = request_builtin(
        JIFFY_STRINGS(attaches ? "mount" : "unmount", number, mount->path, attaches ? mode : NULL));
    command.folder = "/";
    return sandbox_run_builtin(sandbox, &command, error);
}

/* By the length of their paths, so that one may lie inside another. */
static bool tell_all(const struct mounts *mounts, bool attaches, jiffy_sandbox *sandbox,
                     jiffy_error *error)
{
    for (size_t step = 0; mounts->inherited < mounts->count && step < MOUNT_PATH_SIZE; step++)
        for (uint32_t i = mounts->inherited; i < mounts->count; i++)
            if (strlen(mounts->items[i].path) == (attaches ? step : MOUNT_PATH_SIZE - step) &&
                !tell_agent(mounts, &mounts->items[i], attaches, sandbox, error))
                return false;
    return true;
}

bool mounting_attach(const struct mounts *mounts, jiffy_sandbox *sandbox, jiffy_error *error)
{
    return tell_all(mounts, true, sandbox, error);
}

bool mounting_detach(const struct mounts *mounts, jiffy_sandbox *sandbox, jiffy_error *error)
{
    return tell_all(mounts, false, sandbox, error);
}

static jiffy_command command_for_all(const char *const *arguments)
{
    jiffy_command command = request_builtin(arguments);
    command.folder = "/";
    command.user = "0";
    return command;
}

/* Past the sandbox's handle, which another thread may be closing. */
bool mounting_seal(struct monitor *monitor, jiffy_error *error)
{
    jiffy_command command = command_for_all(JIFFY_STRINGS("seal"));
    command.timeout_ms = SEAL_TIMEOUT_MS;
    jiffy_error failure;
    int connection = monitor_connect(monitor, CONTROL_CONNECT, AGENT_PORT, &failure);
    struct process_owner nobody = {.patience_ms = MONITOR_PATIENCE_MS};
    jiffy_process *process =
        connection >= 0 ? process_open(connection, &command, &nobody, &failure) : NULL;
    jiffy_result *result = process ? jiffy_process_wait(process, &failure) : NULL;
    bool sealed = result && request_check_builtin(&command, result, &failure);
    jiffy_result_free(result);
    jiffy_process_close(process);
    return sealed ||
           error_set(error, JIFFY_ERROR_GUEST,
                     "the sandbox has ended, but what it had not synced to its volumes may "
                     "be lost: %.800s",
                     failure.message);
}

bool jiffy_sandbox_sync(jiffy_sandbox *sandbox, jiffy_error *error)
{
    jiffy_command command = command_for_all(JIFFY_STRINGS("sync"));
    return sandbox_run_builtin(sandbox, &command, error);
}
