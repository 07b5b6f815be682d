/* Has a sandbox's agent mount its volumes, and write them out. */
#include "host/library/sandbox/mounting.h"

#include <stdio.h>
#include <stdlib.h>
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

static int by_length_of_path(const void *left, const void *right)
{
    const struct mount *const *one = left, *const *other = right;
    return (int)strlen((*one)->path) - (int)strlen((*other)->path);
}

/* Lists those that are not inherited, each after any that it lies inside. Returns their number. */
static size_t list_outer_first(const struct mounts *mounts, struct mounting_depth depth,
                               const struct mount *list[MOUNTS_MAX])
{
    size_t count = 0;
    for (uint32_t i = mounts->inherited; i < mounts->count; i++)
        if (strlen(mounts->items[i].path) >= depth.from && strlen(mounts->items[i].path) < depth.to)
            list[count++] = &mounts->items[i];
    qsort(list, count, sizeof(void *), by_length_of_path);
    return count;
}

bool mounting_attach(const struct mounts *mounts, struct mounting_depth depth,
                     jiffy_sandbox *sandbox, jiffy_error *error)
{
    const struct mount *list[MOUNTS_MAX];
    for (size_t i = 0, count = list_outer_first(mounts, depth, list); i < count; i++)
        if (!tell_agent(mounts, list[i], true, sandbox, error))
            return false;
    return true;
}

bool mounting_detach(const struct mounts *mounts, struct mounting_depth depth,
                     jiffy_sandbox *sandbox, jiffy_error *error)
{
    const struct mount *list[MOUNTS_MAX];
    for (size_t i = list_outer_first(mounts, depth, list); i-- > 0;)
        if (!tell_agent(mounts, list[i], false, sandbox, error))
            return false;
    return true;
}

static jiffy_command command_for_all(const char *const *arguments)
{
    jiffy_command command = request_builtin(arguments);
    command.folder = "/";
    command.user = "0";
    return command;
}

static void explain(void *monitor, jiffy_error *error)
{
    monitor_explain(monitor, "broke off the command", error);
}

/* The VM is about to be ended in any case. */
static bool abandon(void *monitor)
{
    (void)monitor;
    return true;
}

/* Past the sandbox's handle, which another thread may be closing. */
bool mounting_seal(struct monitor *monitor, jiffy_error *error)
{
    jiffy_command command = command_for_all(JIFFY_STRINGS("seal"));
    command.timeout_ms = SEAL_TIMEOUT_MS;
    jiffy_error failure;
    int connection = monitor_connect(monitor, CONTROL_CONNECT, AGENT_PORT, &failure);
    struct process_owner owner = {.context = monitor,
                                  .explain = explain,
                                  .abandon = abandon,
                                  .patience_ms = MONITOR_PATIENCE_MS};
    int cancellation = jiffy_cancel_on(-1);
    jiffy_process *process =
        connection >= 0 ? process_open(connection, &command, &owner, &failure) : NULL;
    jiffy_result *result = process ? jiffy_process_wait(process, &failure) : NULL;
    bool sealed = result && request_check_builtin(&command, result, &failure);
    jiffy_result_free(result);
    jiffy_process_close(process);
    jiffy_cancel_on(cancellation);
    if (sealed)
        return true;
    if (monitor->ended) /* its reason names the volumes */
        return error_set(error, JIFFY_ERROR_GUEST, "%s", failure.message);
    return error_set(error, JIFFY_ERROR_GUEST, "the sandbox has ended, but %s: %.500s",
                     *monitor->at_stake ? monitor->at_stake
                                        : "what it had mapped of a shared folder may be lost",
                     failure.message);
}

bool jiffy_sandbox_sync(jiffy_sandbox *sandbox, jiffy_error *error)
{
    jiffy_command command = command_for_all(JIFFY_STRINGS("sync"));
    return sandbox_run_builtin(sandbox, &command, error);
}
