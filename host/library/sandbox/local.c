/* The state of a sandbox whose VM this process holds: running, paused, frozen or stopped. */
#include "host/library/sandbox/local.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "host/library/agent/process.h"
#include "host/library/sandbox/mounting.h"
#include "host/library/sandbox/trust.h"
#include "host/library/system/cancel.h"
#include "host/library/untrusted/frame.h"

#define FREEZE_TIMEOUT_MS 120000 /* it may have to write the guest's dirty pages first */
#define CATCH_UP_MS 5000         /* for a guest that was held up */

static const jiffy_error stopped = {JIFFY_ERROR_STATE, "the sandbox has been stopped"};
static const jiffy_error stranded = {
    JIFFY_ERROR_SYSTEM,
    "the sandbox was ended because it could not be reseeded after a save; start another"};

bool local_check_running(struct local *local, jiffy_error *error)
{
    if (local->resetter != 0 && local->resetter != gettid())
        return error_set(error, JIFFY_ERROR_STATE, "the sandbox is being reset; wait for that");
    return !local->paused || local->monitor.ended ||
           error_set(error, JIFFY_ERROR_STATE, "the sandbox is paused; resume it first");
}

static _Thread_local const struct local *changed_here;

void local_begin_change(struct local *local)
{
    warden_enter(&local->warden);
    pthread_mutex_lock(&local->changing);
    if (!local->paused)
        local->held_since = clock_now();
    local->excused_until = CLOCK_NEVER;
    changed_here = local;
}

/* A change that itself waits for the guest is not what holds that up. */
bool local_is_excused(const struct local *local)
{
    return changed_here != local && clock_now() < local->excused_until;
}

/* It gets no longer to catch up than it was held, or frequent forks would excuse it for ever. */
void local_end_change(struct local *local)
{
    uint64_t held_ms = (clock_now() - local->held_since) / 1000;
    if (!local->paused)
        local->excused_until = clock_deadline(held_ms < CATCH_UP_MS ? (int)held_ms : CATCH_UP_MS);
    changed_here = NULL;
    pthread_mutex_unlock(&local->changing);
    warden_leave(&local->warden);
}

bool local_set_paused(struct local *local, bool paused, jiffy_error *error)
{
    local_begin_change(local);
    enum control_request_type request = local->paused == paused ? CONTROL_STATUS
                                        : paused                ? CONTROL_PAUSE
                                                                : CONTROL_RESUME;
    bool done = monitor_ask(&local->monitor, request, 0, MONITOR_PATIENCE_MS, NULL, error);
    if (done && paused != local->paused)
        (paused ? warden_enter : warden_leave)(&local->warden);
    if (done)
        local->paused = paused;
    local_end_change(local);
    return done;
}

/* A second caller waits here until the volumes are written out. */
static bool wind_up(struct local *local, const jiffy_error *reason, jiffy_error *error)
{
    bool is_whole = true;
    if (reason == &stopped && !local->paused && !local->monitor.ended)
        network_drain(&local->monitor.network, local->sandbox.end_fd);
    if (local->owes_seal) {
        pthread_mutex_lock(&local->changing);
        if (local->owes_seal && local->paused)
            monitor_ask(&local->monitor, CONTROL_RESUME, 0, MONITOR_PATIENCE_MS, NULL, NULL);
        is_whole = !local->owes_seal || mounting_seal(&local->monitor, error);
        if (local->owes_seal && is_whole)
            monitor_put_at_stake(&local->monitor, "");
        local->owes_seal = false;
        pthread_mutex_unlock(&local->changing);
    }
    return is_whole;
}

static bool stop(struct local *local, const jiffy_error *reason, jiffy_error *error)
{
    bool is_whole = wind_up(local, reason, error);
    monitor_stop(&local->monitor, reason);
    return is_whole;
}

bool local_stop(struct local *local, jiffy_error *error)
{
    return stop(local, &stopped, error);
}

uint64_t local_last_served(void *local)
{
    return network_last_served(&((struct local *)local)->monitor.network);
}

void local_stop_at_limit(void *local, const jiffy_error *reason)
{
    stop(local, reason, NULL);
}

static void await_ending(const struct local *local)
{
    struct pollfd hang_up = {local->monitor.jailed.socket, POLLRDHUP, 0};
    uint64_t deadline = clock_deadline(PROCESS_SHUTDOWN_MS);
    TEMP_FAILURE_RETRY(poll(&hang_up, 1, clock_ms_until(deadline)));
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

/* A volume or a TAP device is free for the next sandbox only once this monitor has gone. */
void local_dismiss(struct local *local)
{
    const struct network_plan *network = local->sandbox.network;
    if (local->mounts.count > 0 || (network && *network->settings.tap)) {
        local_close(local);
        return;
    }
    wind_up(local, &stopped, NULL);
    monitor_dismiss(&local->monitor, &stopped);
    sandbox_release(&local->sandbox);
}

static struct sharing_guest guest_of(struct local *local)
{
    return (struct sharing_guest){&local->sandbox, &local->monitor, &local->mounts};
}

bool local_equip(struct local *local, const struct mounts *mounts, jiffy_error *error)
{
    local->mounts = *mounts;
    local->inherited_at_start = mounts->inherited;
    return local_equip_again(local, error);
}

bool local_equip_again(struct local *local, jiffy_error *error)
{
    local->owes_seal = mounts_find_writable(&local->mounts) != NULL;
    if (!sharing_mount(local->sharing, guest_of(local), error))
        return false;
    if (local->sharing && folders_have_writable(&local->sharing->folders))
        local->owes_seal = true;
    char warning[MONITOR_AT_STAKE_SIZE];
    mounts_warn_of_loss(&local->mounts, warning);
    monitor_put_at_stake(&local->monitor, warning);
    return trust_grant(&local->monitor.network.proxy, &local->sandbox, error);
}

bool local_strip(struct local *local, jiffy_error *error)
{
    if (!sharing_unmount(local->sharing, guest_of(local), error))
        return false;
    local->mounts = (struct mounts){0};
    local->owes_seal = false;
    monitor_put_at_stake(&local->monitor, "");
    return trust_withdraw(&local->monitor.network.proxy, &local->sandbox, error);
}

bool local_take_traits(struct local *local, const struct traits *traits, bool applies,
                       jiffy_error *error)
{
    if (!traits)
        return true;
    struct traits *merged = calloc(1, sizeof(*merged));
    if (!merged)
        return error_memory(error);
    if (local->traits)
        *merged = *local->traits;
    if (!traits_merge(merged, traits, error) ||
        (applies && !traits_apply(traits, &local->sandbox, error))) {
        free(merged);
        return false;
    }
    free(local->traits);
    local->traits = merged;
    roster_set_labels(&local->monitor.place, merged->labels, merged->labels_size);
    return true;
}

void local_set_alarms(struct local *local)
{
    warden_set_alarms(&local->warden, local->alarm,
                      local->options.on_lifetime == JIFFY_AT_LIMIT_HIBERNATE,
                      local->options.on_idle == JIFFY_AT_LIMIT_HIBERNATE);
}

bool local_enforce_limits(struct local *local, jiffy_error *error)
{
    local_set_alarms(local);
    return warden_move(&local->warden, local->options.lifetime_ms, local->options.idle_timeout_ms,
                       error);
}

bool local_expect(struct local *local, struct channel *channel, uint32_t type, int timeout_ms,
                  const char *awaited, struct channel_frame *frame, jiffy_error *error)
{
    uint64_t deadline = clock_deadline(timeout_ms);
    channel_flush(channel);
    if (!cancel_await(channel->fd, deadline, error))
        return false;
    enum channel_status status = channel_await(channel, frame, clock_ms_until(deadline));
    if (status == CHANNEL_FRAME)
        return frame->type == type || frame_refuse(frame, error);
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

/* Its agent finds the connection closed and a new generation on offer, just as a clone's will. */
bool local_thaw(struct local *local, struct channel *frozen, uint32_t flags, jiffy_error *error)
{
    channel_close(frozen);
    flags |= CONTROL_RESUME_RESEED | CONTROL_RESUME_GATED;
    if (monitor_ask(&local->monitor, CONTROL_RESUME, flags, local->sandbox.patience_ms, NULL,
                    error))
        return true;
    monitor_stop(&local->monitor, &stranded);
    return false;
}
