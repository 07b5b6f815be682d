/* A running VM with the agent in it. */
#include "sdk/lib/sandbox.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "guest/clock.h"
#include "sdk/lib/ending.h"
#include "sdk/lib/error.h"
#include "sdk/lib/host.h"
#include "sdk/lib/io.h"
#include "sdk/lib/process.h"
#include "snapshot/restore.h"

#define FREEZE_TIMEOUT_MS 120000 /* it may have to write the guest's dirty pages first */
#define SHUTDOWN_TIMEOUT_MS 5000

_Static_assert((int)JIFFY_RESTORE_AUTO == RESTORE_AUTO && (int)JIFFY_RESTORE_UFFD == RESTORE_UFFD &&
                   (int)JIFFY_RESTORE_MMAP == RESTORE_MMAP,
               "the public modes go to the monitor as they are");

const char *jiffy_restore_name(jiffy_restore restore)
{
    static const char *const names[] = {"auto", "uffd", "mmap"};
    return (size_t)restore < sizeof(names) / sizeof(*names) ? names[restore] : NULL;
}

static void release(void *context)
{
    jiffy_sandbox *sandbox = context;
    if (--sandbox->references > 0)
        return;
    monitor_release(&sandbox->monitor);
    jiffy_snapshot_close(sandbox->base);
    free(sandbox);
}

static jiffy_sandbox *start_monitor(jiffy_snapshot *base, struct monitor_plan *plan,
                                    jiffy_error *error)
{
    uint8_t id[SANDBOX_ID_BYTES];
    if (!host_random(id, sizeof(id), error))
        return NULL;
    jiffy_sandbox *sandbox = calloc(1, sizeof(*sandbox));
    if (!sandbox) {
        error_memory(error);
        return NULL;
    }
    for (size_t i = 0; i < sizeof(id); i++)
        snprintf(&sandbox->id[2 * i], 3, "%02x", id[i]);
    sandbox->references = 1;
    sandbox->base = stored_retain(base);
    sandbox->restore = (jiffy_restore)plan->start.restore_mode;
    sandbox->patience_ms = MONITOR_PATIENCE_MS;
    if (monitor_start(&sandbox->monitor, plan, error))
        return sandbox;
    release(sandbox);
    return NULL;
}

jiffy_sandbox *sandbox_create(jiffy_snapshot *base, struct monitor_plan *plan, jiffy_error *error)
{
    int *kvm = &plan->files[CONTROL_FILE_KVM], *overlay = &plan->files[CONTROL_FILE_DISK];
    jiffy_sandbox *sandbox = NULL;
    stored_lend(base, plan);
    if ((*kvm = host_open_kvm(error)) >= 0 && host_check_virtualization(error) &&
        (*overlay = store_make_scratch_file(error)) >= 0)
        sandbox = start_monitor(base, plan, error);
    io_close(kvm);
    io_close(overlay);
    return sandbox;
}

static bool plan_restore(const jiffy_snapshot *snapshot, const jiffy_sandbox_options *options,
                         struct monitor_plan *plan, jiffy_error *error)
{
    const jiffy_snapshot_info *info = &snapshot->info;
    if (!jiffy_restore_name(options->restore))
        return error_set(error, JIFFY_ERROR_INVALID, "the restore mode is not a jiffy_restore");
    if (info->agent_version > AGENT_VERSION)
        return ending_unusable(JIFFY_ERROR_INCOMPATIBLE, "snapshot", info->name,
                               "its agent is from a later release", error);
    if (!monitor_plan_init(plan, info->cpus, info->memory_size, options->unsafe_without, error))
        return false;
    plan->subject = info->name;
    plan->start.disk_size = info->disk_size;
    plan->start.restore_mode = options->restore;
    if (options->restore == JIFFY_RESTORE_MMAP)
        return true;

    bool required = options->restore == JIFFY_RESTORE_UFFD;
    plan->files[CONTROL_FILE_USERFAULTFD] = host_open_userfaultfd(required ? error : NULL);
    if (plan->files[CONTROL_FILE_USERFAULTFD] >= 0)
        return true;
    plan->start.restore_mode = RESTORE_MMAP;
    return !required;
}

jiffy_sandbox *sandbox_restore(jiffy_snapshot *snapshot, const jiffy_sandbox_options *options,
                               bool record, jiffy_error *error)
{
    struct monitor_plan plan = {0};
    if (!plan_restore(snapshot, options, &plan, error))
        return NULL;
    plan.start.flags = record ? CONTROL_START_RECORD : 0;
    jiffy_sandbox *sandbox = sandbox_create(snapshot, &plan, error);
    io_close(&plan.files[CONTROL_FILE_USERFAULTFD]);
    if (!sandbox)
        return NULL;

    if (options->start_timeout_ms)
        sandbox->patience_ms = options->start_timeout_ms;
    if (!monitor_ask(&sandbox->monitor, CONTROL_RESUME,
                     CONTROL_RESUME_RESEED | CONTROL_RESUME_GATED, sandbox->patience_ms,
                     &sandbox->at_start, error)) {
        release(sandbox);
        return NULL;
    }
    sandbox->ready_us = clock_now();
    return sandbox;
}

jiffy_sandbox *jiffy_sandbox_start(jiffy_snapshot *snapshot, const jiffy_sandbox_options *options,
                                   jiffy_error *error)
{
    jiffy_sandbox_options checked;
    if (!error_check_options(&checked, sizeof(checked), options, error))
        return NULL;
    return sandbox_restore(snapshot, &checked, false, error);
}

/* A guest that powers off or reboots resets its devices first, which closes every connection. */
static void await_ending(const jiffy_sandbox *sandbox)
{
    struct pollfd hang_up = {sandbox->monitor.control, POLLRDHUP, 0};
    uint64_t deadline = clock_deadline(SHUTDOWN_TIMEOUT_MS);
    TEMP_FAILURE_RETRY(poll(&hang_up, 1, clock_ms_until(deadline)));
}

bool sandbox_expect(jiffy_sandbox *sandbox, struct channel *channel, uint32_t type, int timeout_ms,
                    const char *awaited, struct channel_frame *frame, jiffy_error *error)
{
    enum channel_status status = channel_await(channel, frame, timeout_ms);
    if (status == CHANNEL_FRAME)
        return frame->type == type || process_refuse_frame(frame, error);
    if (status == CHANNEL_CLOSED)
        await_ending(sandbox);
    char what[128];
    snprintf(what, sizeof(what), "did not %s%s", awaited, status == CHANNEL_WAIT ? " in time" : "");
    return monitor_explain(&sandbox->monitor, what, error);
}

bool sandbox_freeze(jiffy_sandbox *sandbox, uint32_t flags, struct channel *channel,
                    jiffy_error *error)
{
    struct channel_frame frame;
    *channel = (struct channel){
        monitor_connect(&sandbox->monitor, CONTROL_CONNECT, AGENT_PORT, error), AGENT_DATA_MAX};
    return channel->fd >= 0 &&
           (channel_queue(channel, AGENT_FREEZE, &flags, sizeof(flags)) || error_memory(error)) &&
           sandbox_expect(sandbox, channel, AGENT_FROZEN, FREEZE_TIMEOUT_MS, "freeze its processes",
                          &frame, error);
}

static void explain(void *context, jiffy_error *error)
{
    jiffy_sandbox *sandbox = context;
    await_ending(sandbox);
    monitor_explain(&sandbox->monitor, "broke off the command, or has too many under way", error);
}

static void abandon(void *context)
{
    jiffy_sandbox *sandbox = context;
    monitor_stop(&sandbox->monitor,
                 "the sandbox was ended because its guest stopped answering; start another");
}

jiffy_process *jiffy_sandbox_spawn(jiffy_sandbox *sandbox, const jiffy_command *command,
                                   jiffy_error *error)
{
    int connection = monitor_connect(&sandbox->monitor, CONTROL_CONNECT, AGENT_PORT, error);
    if (connection < 0)
        return NULL;
    sandbox->references++;
    struct process_owner owner = {sandbox, explain, abandon, release, sandbox->patience_ms};
    return process_open(connection, command, &owner, error);
}

jiffy_result *sandbox_run(jiffy_sandbox *sandbox, const jiffy_command *command,
                          void (*observe)(void *context, const jiffy_event *event), void *context,
                          jiffy_error *error)
{
    jiffy_command checked;
    if (!error_check_options(&checked, sizeof(checked), command, error))
        return NULL;
    jiffy_process *process = jiffy_sandbox_spawn(sandbox, &checked, error);
    if (!process)
        return NULL;
    if (checked.input_size == 0)
        jiffy_process_close_input(process);
    jiffy_result *result =
        process_collect(process, checked.input, checked.input_size, observe, context, error);
    jiffy_process_close(process);
    return result;
}

jiffy_result *jiffy_sandbox_run(jiffy_sandbox *sandbox, const jiffy_command *command,
                                jiffy_error *error)
{
    return sandbox_run(sandbox, command, NULL, NULL, error);
}

const char *jiffy_sandbox_id(const jiffy_sandbox *sandbox)
{
    return sandbox->id;
}

static uint64_t elapsed(uint64_t from, uint64_t to)
{
    return to > from ? to - from : 0;
}

bool jiffy_sandbox_statistics(jiffy_sandbox *sandbox, jiffy_statistics *statistics,
                              jiffy_error *error)
{
    if (statistics->size < sizeof(size_t))
        return error_set(error, JIFFY_ERROR_INVALID, "set the size of the jiffy_statistics first");
    struct control_status now;
    const struct control_status *at_start = &sandbox->at_start;
    monitor_ask(&sandbox->monitor, CONTROL_STATUS, 0, MONITOR_PATIENCE_MS, &now, NULL);
    jiffy_statistics known = {
        .size = statistics->size < sizeof(known) ? statistics->size : sizeof(known),
        .restore = sandbox->restore,
        .monitor_pid = sandbox->monitor.process.pid,
        .pages_mapped = now.pages_mapped,
        .pages_served = now.pages_served,
        .pages_dirtied = now.pages_dirtied,
        .jail_us = elapsed(sandbox->monitor.spawned_us, at_start->jailed_us),
        .restore_us = elapsed(at_start->jailed_us, at_start->resumed_us),
        .reseed_us = elapsed(at_start->resumed_us, sandbox->ready_us),
    };
    memcpy(statistics, &known, known.size);
    return true;
}

void jiffy_sandbox_close(jiffy_sandbox *sandbox)
{
    if (!sandbox)
        return;
    monitor_stop(&sandbox->monitor, "the sandbox has been closed");
    release(sandbox);
}
