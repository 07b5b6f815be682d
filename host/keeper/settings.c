/* All that a kept sandbox's next VM is started from. */
#include "host/keeper/settings.h"

#include <string.h>

#include "common/error.h"
#include "host/library/kept/keeper.h"
#include "host/library/sandbox/amend.h"
#include "host/library/sandbox/clone.h"

static bool has_secret(const struct proxy_start *secrets, const char *name)
{
    for (uint32_t i = 0; i < secrets->secret_count; i++)
        if (strcmp(secrets->secrets[i].name, name) == 0)
            return true;
    return false;
}

bool settings_load(struct settings *settings, int folder, jiffy_error *error)
{
    struct bed_record *record = &settings->record;
    char name[KEEPER_NAME_SIZE];
    memcpy(name, record->start.name, sizeof(name));
    if (!bed_read(folder, name, record, error))
        return false;
    for (size_t i = 0; i < PROXY_SECRETS_MAX && *record->secret_names[i]; i++)
        if (!has_secret(&settings->secrets, record->secret_names[i]))
            return error_set(
                error, JIFFY_ERROR_STATE,
                "the sandbox '%s' is hibernated, and secrets are not stored; give each "
                "again, as in: jiffy resume %s --secret %s@HOST",
                name, name, record->secret_names[i]);
    if (!*record->secret_names[0]) /* it has none, or an update has ended their use */
        explicit_bzero(&settings->secrets, sizeof(settings->secrets));
    return network_plan_add_hosts(&record->start.network, &settings->secrets, error);
}

/* One that was left to choose is the same again after a hibernation, if that is still free. */
bool settings_open_ports(struct settings *settings, jiffy_error *error)
{
    const struct net_settings *network = &settings->record.start.network;
    for (uint32_t i = 0; i < network->port_count; i++) {
        struct net_port port = network->ports[i], any = {port.address, 0, port.guest};
        bool is_any = settings->record.any_ports >> i & 1;
        if (!ports_add(&settings->ports, &port, 1, is_any ? NULL : error) &&
            !(is_any && ports_add(&settings->ports, &any, 1, error)))
            return false;
        settings->ports.items[i].is_any |= is_any;
    }
    return true;
}

struct local *settings_start(struct settings *settings, jiffy_snapshot *snapshot, bool is_waking,
                             jiffy_error *error)
{
    const struct bed_record *record = &settings->record;
    const struct keeper_start *start = &record->start;
    const struct traits *traits = &record->traits;
    bool has_traits =
        traits->labels_size || traits->environment_size || *traits->folder || *traits->user;
    struct clone_order order = {
        .options = keeper_unpack_options(&start->options),
        .network = start->options.has_network ? &start->network : NULL,
        .secrets = settings->secrets.secret_count > 0 ? &settings->secrets : NULL,
        .id = start->name,
        .mounts = is_waking ? record->mounted : start->mounts,
        .folders = record->folders,
        .traits = has_traits ? traits : NULL,
        .kind = JIFFY_VM_KEPT,
        .ports = &settings->ports,
        .alarm = settings->alarm,
        .is_waking = is_waking,
    };
    /* A waking guest drops its connections, so those that wait at its ports come only afterwards.
     */
    uint32_t port_count = settings->ports.count;
    settings->ports.count = is_waking ? 0 : port_count;
    struct local *local = clone_restore(snapshot, &order, error);
    settings->ports.count = port_count;
    if (!local)
        return NULL;
    /* One that has hibernated at the end of its lifetime gets another. */
    uint64_t lifetime_ms = record->life_left_ms ? record->life_left_ms : order.options.lifetime_ms;
    if (record->started)
        local->at_start.started = record->started;
    local_set_alarms(local);
    if ((!is_waking || amend_hold_ports(local, false, error)) &&
        warden_move(&local->warden, order.options.lifetime_ms ? lifetime_ms : 0,
                    order.options.idle_timeout_ms, error))
        return local;
    local_close(local);
    return NULL;
}

static void note_network(struct settings *settings, const struct network_plan *plan)
{
    struct bed_record *record = &settings->record;
    struct net_settings *network = &record->start.network;
    *network = plan->settings;
    network->port_count = settings->ports.count;
    record->any_ports = 0;
    for (uint32_t i = 0; i < network->port_count; i++) {
        network->ports[i] = settings->ports.items[i].bound;
        record->any_ports |= (uint32_t)settings->ports.items[i].is_any << i;
    }
    if (!network_plan_secrets(plan))
        explicit_bzero(&settings->secrets, sizeof(settings->secrets));
    memset(record->secret_names, 0, sizeof(record->secret_names));
    for (uint32_t i = 0; i < settings->secrets.secret_count; i++)
        memcpy(record->secret_names[i], settings->secrets.secrets[i].name, PROXY_NAME_SIZE);
}

void settings_note(struct settings *settings, struct local *local)
{
    struct bed_record *record = &settings->record;
    const struct network_plan *plan = local->sandbox.network;
    record->start.options = keeper_pack_options(&local->options, plan != NULL);
    if (plan)
        note_network(settings, plan);
    record->mounted = local->mounts;
    record->mounted.inherited = record->mounted.count;
    record->started = local->at_start.started;
    record->memory_size = local->at_start.memory_size;
    record->cpus = local->at_start.cpus;
    record->life_left_ms = warden_life_left(&local->warden);
    if (local->traits)
        record->traits = *local->traits;
}

bool settings_need_keeper(const struct settings *settings)
{
    return (settings->record.start.options.hibernates & KEEPER_AT_IDLE_LIMIT) &&
           (settings->ports.count > 0 || settings->secrets.secret_count > 0);
}
