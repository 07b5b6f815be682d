/* A sandbox's network options, checked and copied. */
#pragma once

#include "common/wire/network.h"
#include "host/library/vm/secrets.h"

struct network_plan {
    struct network_plan *older; /* which a caller may still be reading, and which goes with this */
    struct net_settings settings;
    /* What a fork gets: neither the ports nor a TAP device, which only one VM can have. */
    const jiffy_network_options *inherited;
    jiffy_network_options view;
    const char *allow[NET_RULES_MAX + 1];
    struct network_secrets {
        struct proxy_start start;
        struct secrets_view view;
    } secrets[]; /* one if the view has any */
};

/* Both set `plan` to NULL for NULL, and else to one that the caller frees. */
bool network_plan_parse(const jiffy_network_options *given, struct network_plan **plan,
                        jiffy_error *error);
bool network_plan_copy(const struct net_settings *settings, const struct proxy_start *secrets,
                       struct network_plan **plan, jiffy_error *error);

void network_plan_free(struct network_plan *plan);

/* Each adds to the settings, from a list that may be NULL. */
bool network_plan_add_rules(struct net_settings *settings, const char *const *typed,
                            jiffy_error *error);
bool network_plan_add_ports(struct net_settings *settings, const char *const *typed,
                            jiffy_error *error);
bool network_plan_add_hosts(struct net_settings *settings, const struct proxy_start *secrets,
                            jiffy_error *error);

static inline const struct net_settings *network_plan_settings(const struct network_plan *plan)
{
    return plan ? &plan->settings : NULL;
}

static inline const struct proxy_start *network_plan_secrets(const struct network_plan *plan)
{
    return plan && plan->view.secrets ? &plan->secrets->start : NULL;
}
