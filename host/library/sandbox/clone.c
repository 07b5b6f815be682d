/* Starts a clone of a snapshot, or of a running sandbox. */
#include "host/library/sandbox/clone.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/library/sandbox/driver.h"
#include "host/library/sandbox/update.h"
#include "host/library/system/host.h"
#include "snapshot/restore.h"

/* The first thread and the pager, and the workers that KVM and io_uring start. */
#define TASKS_BESIDE_VCPUS 4

_Static_assert((int)JIFFY_RESTORE_AUTO == RESTORE_AUTO && (int)JIFFY_RESTORE_UFFD == RESTORE_UFFD &&
                   (int)JIFFY_RESTORE_MMAP == RESTORE_MMAP,
               "the public modes go to the monitor as they are");

const char *jiffy_restore_name(jiffy_restore restore)
{
    static const char *const names[] = {"auto", "uffd", "mmap"};
    return (size_t)restore < sizeof(names) / sizeof(*names) ? names[restore] : NULL;
}

static bool plan_restore(const jiffy_snapshot *snapshot, const struct clone_order *order,
                         struct monitor_plan *plan, jiffy_error *error)
{
    const jiffy_sandbox_options *options = &order->options;
    const jiffy_snapshot_info *info = &snapshot->info;
    if (!jiffy_restore_name(options->restore))
        return error_set(error, JIFFY_ERROR_INVALID, "the restore mode is not a jiffy_restore");
    if (info->agent_version > AGENT_VERSION)
        return store_explain_unusable(JIFFY_ERROR_INCOMPATIBLE, STORE_SNAPSHOT, info->name,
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
    uint32_t folders = folders_in_use(&order->folders);
    if ((folders || order->secrets) && info->agent_version < AGENT_VERSION_FOLDERS)
        return error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                         "the snapshot '%s' can take no folders and no secrets, being from an "
                         "earlier release; make it again",
                         info->name);
    if (!monitor_plan_init(plan, info->cpus, info->memory_size, options->unsafe_without, error))
        return false;
    uint32_t tasks = info->cpus + TASKS_BESIDE_VCPUS + (order->network ? NETWORK_HELPERS : 0) +
                     (order->secrets != NULL) + (uint32_t)__builtin_popcount(folders);
    if (options->task_limit && options->task_limit < tasks)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "the limit on tasks is too low for this machine; the least is %u", tasks);
    plan->subject = order->is_trial ? "" : info->name;
    plan->network = order->network;
    plan->secrets = order->secrets;
    plan->id = order->id;
    plan->ports = order->ports;
    plan->kind = order->kind ? order->kind : order->is_trial ? JIFFY_VM_SETUP : JIFFY_VM_PLAIN;
    plan->patience_ms = options->start_timeout_ms ? options->start_timeout_ms : plan->patience_ms;
    plan->start.flags =
        (order->record ? CONTROL_START_RECORD : 0) | (order->logs_writes ? CONTROL_START_LOG : 0);
    plan->may_postpone_network = !order->is_ahead;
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

struct local *clone_restore(jiffy_snapshot *snapshot, const struct clone_order *order,
                            jiffy_error *error)
{
    struct monitor_plan plan = {0};
    if (!plan_restore(snapshot, order, &plan, error))
        return NULL;
    if (!order->is_trial)
        plan.supplies = supplies_for_clone(&snapshot->supplies, &snapshot->contents);
    if (plan.supplies && plan.start.restore_mode != RESTORE_UFFD)
        plan.files[CONTROL_FILE_HOT] = plan.supplies->hot_file;
    struct mounts mounts = order->mounts;
    struct sharing *sharing;
    struct local *local =
        sharing_open(snapshot, &order->folders, &sharing, error) &&
                (order->is_waking || mounts_inherit(snapshot, &mounts, error)) &&
                mounts_open_files(&mounts, order->is_waking ? order->id : NULL, &plan, error)
            ? driver_create(snapshot, &plan, error)
            : NULL;
    mounts_close_files(&plan);
    io_close(&plan.files[CONTROL_FILE_USERFAULTFD]);
    if (!local) {
        sharing_free(sharing);
        return NULL;
    }

    struct control_status times;
    local->sharing = sharing;
    local->options = order->options;
    local->alarm = order->kind == JIFFY_VM_KEPT ? order->alarm : -1;
    local->woken_us = order->is_waking ? clock_now() : 0;
    local->sandbox.patience_ms = plan.patience_ms;
    if (!monitor_ask(&local->monitor, CONTROL_RESUME, CONTROL_RESUME_RESEED | CONTROL_RESUME_GATED,
                     local->sandbox.patience_ms, &times, error)) {
        local_close(local);
        return NULL;
    }
    local->at_start = JIFFY_OPTIONS(
        jiffy_statistics, .restore = (jiffy_restore)plan.start.restore_mode,
        .monitor_pid = local->monitor.jailed.process.pid,
        .jail_us = elapsed(local->monitor.spawned_us, times.jailed_us),
        .restore_us = elapsed(times.jailed_us, times.resumed_us),
        .reseed_us = elapsed(times.resumed_us, clock_now()), .started = (uint64_t)time(NULL),
        .memory_size = snapshot->info.memory_size, .cpus = snapshot->info.cpus);
    snprintf(local->at_start.snapshot, sizeof(local->at_start.snapshot), "%s", snapshot->name);
    if (local_equip(local, &mounts, error) &&
        local_take_traits(local, order->traits, !order->is_waking, error))
        return local;
    local_close(local);
    return NULL;
}

bool clone_try_loading(jiffy_snapshot *snapshot, uint32_t unsafe_without, jiffy_error *error)
{
    struct clone_order order = {{.restore = JIFFY_RESTORE_MMAP, .unsafe_without = unsafe_without}};
    struct monitor_plan plan;
    struct local *local =
        plan_restore(snapshot, &order, &plan, error) ? driver_create(snapshot, &plan, error) : NULL;
    bool is_loaded =
        local && monitor_ask(&local->monitor, CONTROL_STATUS, 0, MONITOR_PATIENCE_MS, NULL, error);
    local_close(local);
    return is_loaded;
}

jiffy_sandbox *clone_start(jiffy_snapshot *snapshot, const struct clone_order *order,
                           jiffy_error *error)
{
    struct local *local = clone_restore(snapshot, order, error);
    if (local && local_enforce_limits(local, error))
        return &local->sandbox;
    local_close(local);
    return NULL;
}

bool clone_parse_order(const jiffy_sandbox_options *given, jiffy_vm_kind kind,
                       struct clone_order *order, jiffy_error *error)
{
    *order = (struct clone_order){.kind = kind};
    const jiffy_sandbox_options *options = &order->options;
    if (!error_check_options(&order->options, sizeof(order->options), given, error))
        return false;
    struct traits_given traits = {options->labels, options->environment, options->folder,
                                  options->user};
    if (!update_check_at_limits(options->on_lifetime, options->on_idle, kind == JIFFY_VM_KEPT,
                                error) ||
        !network_plan_parse(options->network, &order->own_network, error) ||
        !traits_parse(traits, &order->own_traits, error))
        return false;
    order->network = network_plan_settings(order->own_network);
    order->secrets = network_plan_secrets(order->own_network);
    order->traits = order->own_traits;
    return mounts_parse(options->volumes, &order->mounts, error) &&
           folders_parse(options->volumes, options->folder_quota, &order->mounts, &order->folders,
                         error);
}

void clone_free_order(struct clone_order *order)
{
    network_plan_free(order->own_network);
    free(order->own_traits);
}

bool jiffy_sandbox_check_options(const jiffy_sandbox_options *options, jiffy_error *error)
{
    struct clone_order order;
    bool is_valid = clone_parse_order(options, JIFFY_VM_KEPT, &order, error);
    clone_free_order(&order);
    return is_valid;
}

jiffy_sandbox *jiffy_sandbox_start(jiffy_snapshot *snapshot, const jiffy_sandbox_options *options,
                                   jiffy_error *error)
{
    struct clone_order order;
    jiffy_sandbox *sandbox = clone_parse_order(options, JIFFY_VM_PLAIN, &order, error)
                                 ? clone_start(snapshot, &order, error)
                                 : NULL;
    clone_free_order(&order);
    return sandbox;
}

jiffy_sandbox *jiffy_sandbox_fork(jiffy_sandbox *sandbox, const jiffy_sandbox_options *options,
                                  jiffy_error *error)
{
    jiffy_sandbox_options inherited = JIFFY_OPTIONS(jiffy_sandbox_options);
    if (!options && !jiffy_sandbox_get_options(sandbox, &inherited, error))
        return NULL;
    inherited.on_lifetime = inherited.on_idle = JIFFY_AT_LIMIT_DEFAULT; /* it is not kept */
    jiffy_snapshot *saved = jiffy_sandbox_checkpoint(sandbox, NULL, error);
    jiffy_sandbox *child =
        saved ? jiffy_sandbox_start(saved, options ? options : &inherited, error) : NULL;
    jiffy_snapshot_close(saved);
    return child;
}
