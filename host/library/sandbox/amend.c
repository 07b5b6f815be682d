/* Carries out an update of a sandbox whose VM this process holds. */
#include "host/library/sandbox/amend.h"

#include <string.h>

#include "common/error.h"

static const jiffy_error unchanged = {
    JIFFY_ERROR_NETWORK,
    "the sandbox was ended because its network did not take a change; start another"};

static bool touches_network(const struct update *update)
{
    return update->replaces_rules || update->network.port_count || update->withdrawn_count;
}

/* The network's settings after the update, but for the ports. */
static bool plan_network(const struct network_plan *old, const struct update *update,
                         struct network_plan **plan, jiffy_error *error)
{
    struct net_settings settings = {.connections_max = NET_CONNECTIONS_DEFAULT};
    const struct proxy_start *secrets = network_plan_secrets(old);
    if (old)
        settings = old->settings;
    if (*settings.tap)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "a TAP device has no policy or ports of Jiffy's; use the host's firewall");
    if (update->replaces_rules) {
        settings.rule_count = update->network.rule_count;
        memcpy(settings.rules, update->network.rules, sizeof(settings.rules));
        secrets = settings.rule_count > 0 ? secrets : NULL;
    }
    return network_plan_add_hosts(&settings, secrets, error) &&
           network_plan_copy(&settings, secrets, plan, error);
}

static bool change_ports(struct ports *ports, const struct update *update, jiffy_error *error)
{
    for (uint32_t i = 0; i < update->withdrawn_count; i++) {
        uint16_t port = update->withdrawn[i];
        if (!ports_lead_to(ports, port))
            return error_set(error, JIFFY_ERROR_NOT_FOUND,
                             "the guest's port %u is not published; jiffy ps lists those that are",
                             port);
        for (uint32_t j = 0; j < update->network.port_count; j++)
            if (update->network.ports[j].guest == port)
                return error_set(error, JIFFY_ERROR_INVALID,
                                 "unpublish the port %u in one update, and publish it in the next",
                                 port);
    }
    if (!ports_add(ports, update->network.ports, update->network.port_count, error))
        return false;
    for (uint32_t i = 0; i < update->withdrawn_count; i++)
        ports_withdraw(ports, update->withdrawn[i]);
    return true;
}

/* `update` may be NULL. A gateway that fails may be keeping to wider rules, so that ends the VM. */
static bool tell_gateway(struct local *local, const struct update *update,
                         const struct net_settings *rules, bool is_holding, jiffy_error *error)
{
    struct monitor *monitor = &local->monitor;
    pthread_mutex_lock(&monitor->lock);
    bool is_valid = !monitor->ended || error_copy(error, &monitor->why_ended);
    if (is_valid)
        network_hasten(&monitor->network);
    is_valid =
        is_valid && (!update || change_ports(network_ports(&monitor->network), update, error));
    bool is_taken = is_valid && network_change(&monitor->network, rules, is_holding, NULL);
    pthread_mutex_unlock(&monitor->lock);
    if (!is_valid || is_taken)
        return is_taken;
    monitor_stop(monitor, &unchanged);
    return error_copy(error, &unchanged);
}

bool amend_hold_ports(struct local *local, bool is_holding, jiffy_error *error)
{
    return network_ports(&local->monitor.network)->count == 0 ||
           tell_gateway(local, NULL, NULL, is_holding, error);
}

/* One that allows nothing yet. The agent raises its interface only when it is reseeded. */
static bool add_network(struct local *local, jiffy_error *error)
{
    if (local->base->info.agent_version < AGENT_VERSION_NETWORK)
        return error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                         "the sandbox has no network device, being from an earlier release");
    struct network_plan *plan;
    const struct net_settings closed = {.connections_max = NET_CONNECTIONS_DEFAULT};
    struct network_request request = {&closed, local->sandbox.id, local->sandbox.unsafe_without,
                                      local->monitor.cgroup.folder, .ports = local->ports};
    if (!local_check_running(local, error) || !network_plan_copy(&closed, NULL, &plan, error))
        return false;
    struct channel frozen;
    bool is_frozen = local_freeze(local, 0, &frozen, error);
    bool is_added =
        is_frozen &&
        monitor_ask(&local->monitor, CONTROL_PAUSE, 0, MONITOR_PATIENCE_MS, NULL, error) &&
        monitor_add_network(&local->monitor, &request, error);
    if (is_added)
        sandbox_set_network(&local->sandbox, plan);
    else
        network_plan_free(plan);
    is_added = is_frozen && local_thaw(local, &frozen, 0, is_added ? error : NULL) && is_added;
    channel_close(&frozen);
    return is_added;
}

static bool change_network(struct local *local, const struct update *update, jiffy_error *error)
{
    const struct network_plan *old = local->sandbox.network;
    if (!old && update->network.rule_count == 0 && update->network.port_count == 0)
        return change_ports(&(struct ports){0}, update, error);
    struct network_plan *plan = NULL;
    if (plan_network(old, update, &plan, error) && (old || add_network(local, error)) &&
        tell_gateway(local, update, &plan->settings, false, error)) {
        sandbox_set_network(&local->sandbox, plan);
        return true;
    }
    network_plan_free(plan);
    return false;
}

static void take_limit(uint64_t *option, uint64_t given)
{
    if (given)
        *option = given == JIFFY_FOREVER ? 0 : given;
}

static bool change_limits(struct local *local, const struct update *update, jiffy_error *error)
{
    jiffy_sandbox_options *options = &local->options;
    if (!warden_move(&local->warden, update->lifetime_ms, update->idle_timeout_ms, error))
        return false;
    take_limit(&options->lifetime_ms, update->lifetime_ms);
    take_limit(&options->idle_timeout_ms, update->idle_timeout_ms);
    options->on_lifetime = update->on_lifetime ? update->on_lifetime : options->on_lifetime;
    options->on_idle = update->on_idle ? update->on_idle : options->on_idle;
    local_set_alarms(local);
    return true;
}

/* The network goes first, so that no mistake in the rest keeps it wider than was asked. */
bool amend_sandbox(struct local *local, const struct update *update, jiffy_error *error)
{
    if (!update_check_at_limits(update->on_lifetime, update->on_idle, local->alarm >= 0, error))
        return false;
    int cancellation = jiffy_cancel_on(-1);
    local_begin_change(local);
    local->is_updated = true;
    bool is_done = jiffy_sandbox_check(&local->sandbox, error) &&
                   (!touches_network(update) || change_network(local, update, error)) &&
                   local_take_traits(local, &update->traits, true, error) &&
                   change_limits(local, update, error);
    local_end_change(local);
    jiffy_cancel_on(cancellation);
    return is_done;
}
