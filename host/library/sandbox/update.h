/* Changes to a running sandbox, checked and copied. They go to its keeper as they are. */
#pragma once

#include "common/wire/network.h"
#include "host/library/sandbox/traits.h"

/* As in a jiffy_update. A keeper can outlive an upgrade, so its layout is part of that protocol. */
struct update {
    uint64_t lifetime_ms, idle_timeout_ms;
    uint32_t on_lifetime, on_idle;
    uint32_t replaces_rules, withdrawn_count;
    uint16_t withdrawn[NET_PORTS_MAX];
    struct net_settings network; /* the new rules, and the further ports */
    struct traits traits;
};

_Static_assert(sizeof(struct update) == 80368, "a change to it takes a new keeper request");

/* `update` begins as zeros. */
bool update_parse(const jiffy_update *given, struct update *update, jiffy_error *error);

bool update_check_at_limits(uint32_t on_lifetime, uint32_t on_idle, bool is_kept,
                            jiffy_error *error);
