/* Takes a sandbox back to the snapshot that it was restored from, in the same monitor. */
#include "host/library/sandbox/reset.h"

#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "host/library/sandbox/mounting.h"
#include "host/library/system/host.h"

static const jiffy_error stranded = {
    JIFFY_ERROR_STATE, "the sandbox was ended because a reset of it failed; start another"};

/* Without it, KVM's shadow page tables would go on following the last call's. */
bool reset_check_host(jiffy_error *error)
{
    return host_has_nested_paging() ||
           error_set(error, JIFFY_ERROR_HOST,
                     "a reset needs nested paging (EPT or NPT), which this host's KVM has off; "
                     "start another sandbox instead");
}

/* As before a stop, what the guest has sent or written to volumes gets out first. */
static bool let_data_out(struct local *local, jiffy_error *error)
{
    struct monitor *monitor = &local->monitor;
    if (!local->paused && !monitor->ended)
        network_drain(&monitor->network, local->sandbox.end_fd);
    if (!local->owes_seal)
        return true;
    if (local->paused)
        monitor_ask(monitor, CONTROL_RESUME, 0, MONITOR_PATIENCE_MS, NULL, NULL);
    if (!mounting_seal(monitor, error))
        return false;
    monitor_put_at_stake(monitor, "");
    return true;
}

static bool put_back(struct local *local, jiffy_error *error)
{
    uint64_t patience_ms = local->sandbox.patience_ms;
    uint32_t flags = CONTROL_RESUME_RESET | CONTROL_RESUME_RESEED | CONTROL_RESUME_GATED;
    for (unsigned slot = 0; local->sharing && slot < SHARE_SLOTS; slot++)
        monitor_stop_serving(&local->monitor, slot);
    if ((local->sandbox.network && !monitor_renew_network(&local->monitor, patience_ms, error)) ||
        !monitor_ask(&local->monitor, CONTROL_RESUME, flags, patience_ms, NULL, error))
        return false;
    if (local->paused)
        warden_leave(&local->warden);
    local->paused = false;
    jiffy_snapshot_close(local->base);
    local->base = stored_retain(local->origin);
    local->mounts.inherited = local->inherited_at_start;
    return true;
}

bool reset_sandbox(struct local *local, jiffy_error *error)
{
    if (local->is_in_setup)
        return error_set(error, JIFFY_ERROR_STATE,
                         "a machine cannot be reset in its set-up; finish its snapshot first");
    if (!reset_check_host(error))
        return false;
    int cancellation = jiffy_cancel_on(-1);
    local_begin_change(local);
    local->resetter = gettid();
    local->reset_us = clock_now();
    bool is_reset = let_data_out(local, error) && put_back(local, error) &&
                    local_equip_again(local, error) &&
                    traits_apply(local->traits, &local->sandbox, error);
    if (!is_reset) {
        local->owes_seal = false;
        monitor_stop(&local->monitor, &stranded);
    }
    local->reset_us = clock_now();
    local->resetter = 0;
    local_end_change(local);
    jiffy_cancel_on(cancellation);
    return is_reset;
}
