/* Makes a sandbox whose VM this process holds, and carries out its operations. */
#include "host/library/sandbox/driver.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "common/wire/agent.h"
#include "host/library/sandbox/amend.h"
#include "host/library/sandbox/checkpoint.h"
#include "host/library/sandbox/reset.h"
#include "host/library/system/host.h"

/* A connection that breaks off so soon after a reset was most likely cut by that. */
#define RESET_BLAMED_US 5000000
#define WAKING_BLAMED_US 10000000 /* likewise, by the hibernation before it */

static const jiffy_error wedged = {
    JIFFY_ERROR_GUEST, "the sandbox was ended because its guest stopped answering; start another"};

static int connect_agent(jiffy_sandbox *sandbox, int *hold, jiffy_error *error)
{
    struct local *local = (struct local *)sandbox;
    *hold = -1;
    if (!local_check_running(local, error))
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

static bool act(jiffy_sandbox *sandbox, enum sandbox_action action, jiffy_error *error)
{
    struct local *local = (struct local *)sandbox;
    switch (action) {
    case SANDBOX_STOP:
        return local_stop(local, error);
    case SANDBOX_CHECK:
        return poll(&(struct pollfd){sandbox->end_fd, POLLIN, 0}, 1, 0) <= 0 ||
               monitor_ask(&local->monitor, CONTROL_STATUS, 0, MONITOR_PATIENCE_MS, NULL, error);
    case SANDBOX_RESET:
        return reset_sandbox(local, error);
    case SANDBOX_HIBERNATE:
        return update_check_at_limits(JIFFY_AT_LIMIT_HIBERNATE, 0, false, error);
    case SANDBOX_EXPLAIN:
        if (local->woken_us && !local->monitor.ended &&
            clock_now() - local->woken_us < WAKING_BLAMED_US)
            return error_set(error, JIFFY_ERROR_STATE, SANDBOX_CUT_BY_HIBERNATION);
        if (local->reset_us && !local->monitor.ended &&
            (local->resetter || clock_now() - local->reset_us < RESET_BLAMED_US))
            return error_set(error, JIFFY_ERROR_STATE, "the sandbox was reset under the command");
        return monitor_explain(&local->monitor, "broke off the command, or has too many under way",
                               error);
    case SANDBOX_ABANDON:
        if (local_is_excused(local) && !local->monitor.ended)
            return error_set(error, JIFFY_ERROR_STATE, "the sandbox was held up");
        monitor_stop(&local->monitor, &wedged);
        return true;
    default:
        return local_set_paused(local, action == SANDBOX_PAUSE, error);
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
    figures->lifetime_left_ms = warden_life_left(&local->warden);
    pthread_mutex_lock(&local->monitor.lock);
    network_describe(&local->monitor.network, figures);
    pthread_mutex_unlock(&local->monitor.lock);
    return true;
}

static jiffy_snapshot *checkpoint(jiffy_sandbox *sandbox, bool is_for_disk, jiffy_error *error)
{
    return checkpoint_take((struct local *)sandbox, is_for_disk, error);
}

static bool update(jiffy_sandbox *sandbox, const struct update *changes, jiffy_error *error)
{
    return amend_sandbox((struct local *)sandbox, changes, error);
}

static int open_journal(jiffy_sandbox *sandbox, jiffy_error *error)
{
    int fd = fcntl(((struct local *)sandbox)->monitor.network.journal, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        error_system(error, "cannot open the network's log");
    return fd;
}

static bool get_folders(jiffy_sandbox *sandbox, struct folders *folders, jiffy_error *error)
{
    const struct sharing *sharing = ((struct local *)sandbox)->sharing;
    (void)error;
    *folders = sharing ? sharing->folders : (struct folders){0};
    return true;
}

static void destroy(jiffy_sandbox *sandbox)
{
    struct local *local = (struct local *)sandbox;
    warden_release(&local->warden);
    monitor_release(&local->monitor);
    jiffy_snapshot_close(local->base);
    jiffy_snapshot_close(local->origin);
    pthread_mutex_destroy(&local->changing);
    sharing_free(local->sharing);
    free(local->traits);
    network_plan_free(sandbox->network);
    free(local);
}

static void close_handle(jiffy_sandbox *sandbox)
{
    local_dismiss((struct local *)sandbox);
}

static struct local *start_monitor(jiffy_snapshot *base, struct monitor_plan *plan,
                                   jiffy_error *error)
{
    static const struct sandbox_driver driver = {connect_agent, disconnect_agent, act,
                                                 get_status,    checkpoint,       open_journal,
                                                 destroy,       get_folders,      update};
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
    local->sandbox.options = &local->options;
    local->sandbox.unsafe_without = plan->unsafe_without;
    local->base = stored_retain(base);
    local->origin = stored_retain(base);
    pthread_mutex_init(&local->changing, NULL);
    warden_init(&local->warden, local_stop_at_limit, local_last_served, local);
    local->alarm = -1;
    local->ports = plan->ports;
    local->is_in_setup = plan->kind == JIFFY_VM_SETUP;
    plan->snapshot = base->name;
    struct network_plan *network;
    if (!monitor_start(&local->monitor, plan, error) ||
        !network_plan_copy(plan->network, plan->secrets, &network, error)) {
        destroy(&local->sandbox);
        return NULL;
    }
    local->sandbox.network = network;
    local->sandbox.end_fd = local->monitor.jailed.process.pidfd;
    return local;
}

struct local *driver_create(jiffy_snapshot *base, struct monitor_plan *plan, jiffy_error *error)
{
    int *kvm = &plan->files[CONTROL_FILE_KVM], *overlay = &plan->files[CONTROL_FILE_DISK];
    struct local *local = NULL;
    monitor_plan_lend(plan, base);
    if ((*kvm = host_open_kvm(error)) >= 0 && host_check_virtualization(error) &&
        (*overlay = store_make_scratch_file(error)) >= 0)
        local = start_monitor(base, plan, error);
    io_close(kvm);
    io_close(overlay);
    return local;
}
