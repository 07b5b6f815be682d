/* A sandbox whose VM this process holds. Carries guest-controlled frames. */
#include "host/library/sandbox/local.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/library/agent/process.h"
#include "host/library/sandbox/checkpoint.h"
#include "host/library/system/host.h"
#include "host/library/vm/ending.h"
#include "snapshot/restore.h"

#define FREEZE_TIMEOUT_MS 120000 /* it may have to write the guest's dirty pages first */
#define CATCH_UP_MS 5000         /* for a guest that was held up */

/* The first thread and the pager, and the workers that KVM and io_uring start. */
#define TASKS_BESIDE_VCPUS 4

_Static_assert((int)JIFFY_RESTORE_AUTO == RESTORE_AUTO && (int)JIFFY_RESTORE_UFFD == RESTORE_UFFD &&
                   (int)JIFFY_RESTORE_MMAP == RESTORE_MMAP,
               "the public modes go to the monitor as they are");

static const jiffy_error stopped = {JIFFY_ERROR_STATE, "the sandbox has been stopped"};
static const jiffy_error wedged = {
    JIFFY_ERROR_GUEST, "the sandbox was ended because its guest stopped answering; start another"};

const char *jiffy_restore_name(jiffy_restore restore)
{
    static const char *const names[] = {"auto", "uffd", "mmap"};
    return (size_t)restore < sizeof(names) / sizeof(*names) ? names[restore] : NULL;
}

static bool check_running(struct local *local, jiffy_error *error)
{
    return !local->paused || local->monitor.ended ||
           error_set(error, JIFFY_ERROR_STATE, "the sandbox is paused; resume it first");
}

static int connect_agent(jiffy_sandbox *sandbox, int *hold, jiffy_error *error)
{
    struct local *local = (struct local *)sandbox;
    *hold = -1;
    if (!check_running(local, error))
        return -1;
    warden_enter(&local->warden);
    int connection = monitor_connect(&local->monitor, CONTROL_CONNECT, AGENT_PORT, error);
    if (connection < 0)
        warden_leave(&local->warden);
    return connection;
}

static void disconnect_agent(jiffy_sandbox *sandbox, int hold)
{
    (void)hold;
    warden_leave(&((struct local *)sandbox)->warden);
}

static void begin_change(struct local *local)
{
    warden_enter(&local->warden);
    pthread_mutex_lock(&local->changing);
    if (!local->paused)
        local->held_since = clock_now();
    local->excused_until = CLOCK_NEVER;
}

/* It gets no longer to catch up than it was held, or frequent forks would excuse it for ever. */
static void end_change(struct local *local)
{
    uint64_t held_ms = (clock_now() - local->held_since) / 1000;
    if (!local->paused)
        local->excused_until = clock_deadline(held_ms < CATCH_UP_MS ? (int)held_ms : CATCH_UP_MS);
    pthread_mutex_unlock(&local->changing);
    warden_leave(&local->warden);
}

static bool set_paused(struct local *local, bool paused, jiffy_error *error)
{
    begin_change(local);
    enum control_request_type request = local->paused == paused ? CONTROL_STATUS
                                        : paused                ? CONTROL_PAUSE
                                                                : CONTROL_RESUME;
    bool done = monitor_ask(&local->monitor, request, 0, MONITOR_PATIENCE_MS, NULL, error);
    if (done)
        local->paused = paused;
    end_change(local);
    return done;
}

/* A second caller waits here until the volumes are written out. */
static bool stop(struct local *local, const jiffy_error *reason, jiffy_error *error)
{
    bool is_whole = true;
    if (local->owes_seal) {
        pthread_mutex_lock(&local->changing);
        if (local->owes_seal && local->paused)
            monitor_ask(&local->monitor, CONTROL_RESUME, 0, MONITOR_PATIENCE_MS, NULL, NULL);
        is_whole = !local->owes_seal || mounts_seal(&local->monitor, error);
        local->owes_seal = false;
        pthread_mutex_unlock(&local->changing);
    }
    monitor_stop(&local->monitor, reason);
    return is_whole;
}

static void stop_at_limit(void *local, const jiffy_error *reason)
{
    stop(local, reason, NULL);
}

static void await_ending(const struct local *local)
{
    struct pollfd hang_up = {local->monitor.control, POLLRDHUP, 0};
    uint64_t deadline = clock_deadline(PROCESS_SHUTDOWN_MS);
    TEMP_FAILURE_RETRY(poll(&hang_up, 1, clock_ms_until(deadline)));
}

static bool act(jiffy_sandbox *sandbox, enum sandbox_action action, jiffy_error *error)
{
    struct local *local = (struct local *)sandbox;
    switch (action) {
    case SANDBOX_STOP:
        return stop(local, &stopped, error);
    case SANDBOX_CHECK:
        return poll(&(struct pollfd){sandbox->end_fd, POLLIN, 0}, 1, 0) <= 0 ||
               monitor_ask(&local->monitor, CONTROL_STATUS, 0, MONITOR_PATIENCE_MS, NULL, error);
    case SANDBOX_EXPLAIN:
        return monitor_explain(&local->monitor, "broke off the command, or has too many under way",
                               error);
    case SANDBOX_ABANDON:
        if (clock_now() < local->excused_until && !local->monitor.ended)
            return error_set(error, JIFFY_ERROR_STATE, "the sandbox was held up");
        monitor_stop(&local->monitor, &wedged);
        return true;
    default:
        return set_paused(local, action == SANDBOX_PAUSE, error);
    }
}

static bool get_status(jiffy_sandbox *sandbox, struct sandbox_status *status, jiffy_error *error)
{
    struct local *local = (struct local *)sandbox;
    struct control_status now;
    (void)error;
    monitor_ask(&local->monitor, CONTROL_STATUS, 0, MONITOR_PATIENCE_MS, &now, NULL);
    status->console_size = monitor_console(&local->monitor, status->console);
    status->options = local->options;

    jiffy_statistics *figures = &status->statistics;
    *figures = local->at_start;
    figures->pages_mapped = now.pages_mapped;
    figures->pages_served = now.pages_served;
    figures->pages_dirtied = now.pages_dirtied;
    figures->disk_written = now.disk_written;
    figures->disk_quota_hit = now.disk_quota_hit;
    figures->checkpoint_pause_us = local->checkpoint_pause_us;
    figures->paused = local->paused;
    network_describe(&local->monitor.network, figures);
    return true;
}

static jiffy_snapshot *checkpoint(jiffy_sandbox *sandbox, jiffy_error *error)
{
    struct local *local = (struct local *)sandbox;
    if (local->base->kind == STORE_IMAGE) {
        error_set(error, JIFFY_ERROR_STATE,
                  "a machine cannot be saved or forked in its set-up; finish its snapshot first");
        return NULL;
    }
    begin_change(local);
    jiffy_snapshot *saved = check_running(local, error) ? checkpoint_take(local, error) : NULL;
    end_change(local);
    return saved;
}

static int open_journal(jiffy_sandbox *sandbox, jiffy_error *error)
{
    int fd = fcntl(((struct local *)sandbox)->monitor.network.journal, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        error_system(error, "cannot open the network's log");
    return fd;
}

static void destroy(jiffy_sandbox *sandbox)
{
    struct local *local = (struct local *)sandbox;
    warden_release(&local->warden);
    monitor_release(&local->monitor);
    jiffy_snapshot_close(local->base);
    pthread_mutex_destroy(&local->changing);
    free(sandbox->network);
    free(local);
}

void local_kill(struct local *local)
{
    monitor_kill(&local->monitor, &stopped);
}

void local_close(struct local *local)
{
    if (!local)
        return;
    stop(local, &stopped, NULL);
    sandbox_release(&local->sandbox);
}

static void close_handle(jiffy_sandbox *sandbox)
{
    local_close((struct local *)sandbox);
}

static struct local *start_monitor(jiffy_snapshot *base, struct monitor_plan *plan,
                                   jiffy_error *error)
{
    static const struct sandbox_driver driver = {
        connect_agent, disconnect_agent, act, get_status, checkpoint, open_journal, destroy};
    char id[STORE_NAME_MAX];
    if (!plan->id && !sandbox_make_id(id, error))
        return NULL;
    struct local *local = calloc(1, sizeof(*local));
    if (!local) {
        error_memory(error);
        return NULL;
    }
    local->sandbox =
        (jiffy_sandbox){&driver, 1, .patience_ms = MONITOR_PATIENCE_MS, .close = close_handle};
    snprintf(local->sandbox.id, sizeof(local->sandbox.id), "%s", plan->id ? plan->id : id);
    plan->id = local->sandbox.id;
    local->base = stored_retain(base);
    pthread_mutex_init(&local->changing, NULL);
    warden_init(&local->warden, stop_at_limit, local);
    if (!monitor_start(&local->monitor, plan, error) ||
        !network_plan_copy(plan->network, &local->sandbox.network, error)) {
        destroy(&local->sandbox);
        return NULL;
    }
    local->sandbox.end_fd = local->monitor.process.pidfd;
    return local;
}

struct local *local_create(jiffy_snapshot *base, struct monitor_plan *plan, jiffy_error *error)
{
    int *kvm = &plan->files[CONTROL_FILE_KVM], *overlay = &plan->files[CONTROL_FILE_DISK];
    struct local *local = NULL;
    stored_lend(base, plan);
    if ((*kvm = host_open_kvm(error)) >= 0 && host_check_virtualization(error) &&
        (*overlay = store_make_scratch_file(error)) >= 0)
        local = start_monitor(base, plan, error);
    io_close(kvm);
    io_close(overlay);
    return local;
}

static bool plan_restore(const jiffy_snapshot *snapshot, const struct local_order *order,
                         struct monitor_plan *plan, jiffy_error *error)
{
    const jiffy_sandbox_options *options = &order->options;
    const jiffy_snapshot_info *info = &snapshot->info;
    if (!jiffy_restore_name(options->restore))
        return error_set(error, JIFFY_ERROR_INVALID, "the restore mode is not a jiffy_restore");
    if (info->agent_version > AGENT_VERSION)
        return ending_unusable(JIFFY_ERROR_INCOMPATIBLE, "snapshot", info->name,
                               "its agent is from a later release", error);
    if (order->network && info->agent_version < AGENT_VERSION_NETWORK)
        return error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                         "the snapshot '%s' has no network device, being from an earlier release; "
                         "make it again, or run it without a network",
                         info->name);
    if (order->mounts.count > 0 && info->agent_version < AGENT_VERSION_VOLUMES)
        return error_set(
            error, JIFFY_ERROR_INCOMPATIBLE,
            "the snapshot '%s' has no slots for volumes, being from an earlier release; "
            "make it again",
            info->name);
    if (!monitor_plan_init(plan, info->cpus, info->memory_size, options->unsafe_without, error))
        return false;
    uint32_t tasks = info->cpus + TASKS_BESIDE_VCPUS + (order->network ? NETWORK_HELPERS : 0);
    if (options->task_limit && options->task_limit < tasks)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "the limit on tasks is too low for this machine; the least is %u", tasks);
    plan->subject = order->is_trial ? "" : info->name;
    plan->network = order->network;
    plan->id = order->id;
    plan->patience_ms = options->start_timeout_ms ? options->start_timeout_ms : plan->patience_ms;
    plan->start.flags = order->record ? CONTROL_START_RECORD : 0;
    plan->limits =
        (struct cgroup_limits){options->memory_limit, options->cpu_limit, options->task_limit};
    plan->start.disk_size = info->disk_size;
    plan->start.disk_quota = options->disk_quota;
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

static uint64_t elapsed(uint64_t from, uint64_t to)
{
    return to > from ? to - from : 0;
}

struct local *local_restore(jiffy_snapshot *snapshot, const struct local_order *order,
                            jiffy_error *error)
{
    struct monitor_plan plan = {0};
    if (!plan_restore(snapshot, order, &plan, error))
        return NULL;
    struct mounts mounts = order->mounts;
    struct local *local =
        mounts_inherit(snapshot, &mounts, error) && mounts_open_files(&mounts, &plan, error)
            ? local_create(snapshot, &plan, error)
            : NULL;
    mounts_close_files(&plan);
    io_close(&plan.files[CONTROL_FILE_USERFAULTFD]);
    if (!local)
        return NULL;

    struct control_status times;
    local->options = order->options;
    local->sandbox.patience_ms = plan.patience_ms;
    if (!monitor_ask(&local->monitor, CONTROL_RESUME, CONTROL_RESUME_RESEED | CONTROL_RESUME_GATED,
                     local->sandbox.patience_ms, &times, error)) {
        local_close(local);
        return NULL;
    }
    local->at_start = JIFFY_OPTIONS(
        jiffy_statistics, .restore = (jiffy_restore)plan.start.restore_mode,
        .monitor_pid = local->monitor.process.pid,
        .jail_us = elapsed(local->monitor.spawned_us, times.jailed_us),
        .restore_us = elapsed(times.jailed_us, times.resumed_us),
        .reseed_us = elapsed(times.resumed_us, clock_now()), .started = (uint64_t)time(NULL),
        .memory_size = snapshot->info.memory_size, .cpus = snapshot->info.cpus);
    snprintf(local->at_start.snapshot, sizeof(local->at_start.snapshot), "%s", snapshot->name);
    if (local_mount(local, &mounts, error))
        return local;
    local_close(local);
    return NULL;
}

bool local_try_loading(jiffy_snapshot *snapshot, uint32_t unsafe_without, jiffy_error *error)
{
    struct local_order order = {{.restore = JIFFY_RESTORE_MMAP, .unsafe_without = unsafe_without}};
    struct monitor_plan plan;
    struct local *local =
        plan_restore(snapshot, &order, &plan, error) ? local_create(snapshot, &plan, error) : NULL;
    bool is_loaded =
        local && monitor_ask(&local->monitor, CONTROL_STATUS, 0, MONITOR_PATIENCE_MS, NULL, error);
    local_close(local);
    return is_loaded;
}

bool local_mount(struct local *local, const struct mounts *mounts, jiffy_error *error)
{
    local->mounts = *mounts;
    local->owes_seal = mounts_find_writable(mounts) != NULL;
    return mounts_attach(mounts, &local->sandbox, error);
}

bool local_enforce_limits(struct local *local, jiffy_error *error)
{
    return warden_start(&local->warden, local->options.lifetime_ms, local->options.idle_timeout_ms,
                        error);
}

jiffy_sandbox *local_start(jiffy_snapshot *snapshot, const struct local_order *order,
                           jiffy_error *error)
{
    struct local *local = local_restore(snapshot, order, error);
    if (local && local_enforce_limits(local, error))
        return &local->sandbox;
    local_close(local);
    return NULL;
}

jiffy_sandbox *jiffy_sandbox_start(jiffy_snapshot *snapshot, const jiffy_sandbox_options *options,
                                   jiffy_error *error)
{
    struct local_order order = {0};
    struct network_plan *network;
    if (!error_check_options(&order.options, sizeof(order.options), options, error) ||
        !mounts_parse(order.options.volumes, &order.mounts, error) ||
        !network_plan_parse(order.options.network, &network, error))
        return NULL;
    order.network = network_plan_settings(network);
    jiffy_sandbox *sandbox = local_start(snapshot, &order, error);
    free(network);
    return sandbox;
}

bool local_expect(struct local *local, struct channel *channel, uint32_t type, int timeout_ms,
                  const char *awaited, struct channel_frame *frame, jiffy_error *error)
{
    enum channel_status status = channel_await(channel, frame, timeout_ms);
    if (status == CHANNEL_FRAME)
        return frame->type == type || process_refuse_frame(frame, error);
    if ((errno = channel->error_number))
        return error_system(error, "cannot reach the guest's agent");
    if (status == CHANNEL_CLOSED)
        await_ending(local);
    char what[128];
    snprintf(what, sizeof(what), "did not %s%s", awaited, status == CHANNEL_WAIT ? " in time" : "");
    return monitor_explain(&local->monitor, what, error);
}

bool local_freeze(struct local *local, uint32_t flags, struct channel *channel, jiffy_error *error)
{
    struct channel_frame frame;
    *channel = (struct channel){
        monitor_connect(&local->monitor, CONTROL_CONNECT, AGENT_PORT, error), AGENT_DATA_MAX};
    return channel->fd >= 0 &&
           (channel_queue(channel, AGENT_FREEZE, &flags, sizeof(flags)) || error_memory(error)) &&
           local_expect(local, channel, AGENT_FROZEN, FREEZE_TIMEOUT_MS, "freeze its processes",
                        &frame, error);
}
