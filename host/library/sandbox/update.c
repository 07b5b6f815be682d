/* Changes to a running sandbox, checked and copied. */
#include "host/library/sandbox/update.h"

#include <stdlib.h>

#include "common/error.h"
#include "common/wire/rule.h"
#include "host/library/sandbox/sandbox.h"
#include "host/library/vm/network_plan.h"

bool update_check_at_limits(uint32_t on_lifetime, uint32_t on_idle, bool is_kept,
                            jiffy_error *error)
{
    if (on_lifetime > JIFFY_AT_LIMIT_HIBERNATE || on_idle > JIFFY_AT_LIMIT_HIBERNATE)
        return error_set(error, JIFFY_ERROR_INVALID, "on_lifetime or on_idle is no jiffy_at_limit");
    return is_kept ||
           (on_lifetime != JIFFY_AT_LIMIT_HIBERNATE && on_idle != JIFFY_AT_LIMIT_HIBERNATE) ||
           error_set(error, JIFFY_ERROR_INVALID,
                     "only a kept sandbox can hibernate; start it with a name");
}

static bool take_withdrawn(const char *const *typed, struct update *update, jiffy_error *error)
{
    for (unsigned port; typed && *typed; typed++) {
        if (!rule_take_number(*typed, UINT16_MAX, &port) ||
            update->withdrawn_count == NET_PORTS_MAX)
            return error_set(error, JIFFY_ERROR_INVALID,
                             "cannot unpublish '%.100s'; name up to %d of the guest's ports, each "
                             "by its number",
                             *typed, NET_PORTS_MAX);
        update->withdrawn[update->withdrawn_count++] = (uint16_t)port;
    }
    return true;
}

bool update_parse(const jiffy_update *given, struct update *update, jiffy_error *error)
{
    jiffy_update wanted;
    if (!error_check_options(&wanted, sizeof(wanted), given, error))
        return false;
    update->lifetime_ms = wanted.lifetime_ms;
    update->idle_timeout_ms = wanted.idle_timeout_ms;
    update->on_lifetime = wanted.on_lifetime;
    update->on_idle = wanted.on_idle;
    update->replaces_rules = wanted.allow != NULL;

    struct traits *traits;
    struct traits_given texts = {wanted.labels, wanted.environment, wanted.folder, wanted.user};
    bool is_parsed = traits_parse(texts, &traits, error) &&
                     network_plan_add_rules(&update->network, wanted.allow, error) &&
                     network_plan_add_ports(&update->network, wanted.publish, error) &&
                     take_withdrawn(wanted.unpublish, update, error);
    if (traits)
        update->traits = *traits;
    free(traits);
    return is_parsed;
}

bool jiffy_sandbox_update(jiffy_sandbox *sandbox, const jiffy_update *given, jiffy_error *error)
{
    struct update *update = calloc(1, sizeof(*update));
    if (!update)
        return error_memory(error);
    bool is_done =
        update_parse(given, update, error) && sandbox->driver->update(sandbox, update, error);
    free(update);
    return is_done;
}
