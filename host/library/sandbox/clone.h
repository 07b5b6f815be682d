/* Starts a clone of a snapshot. */
#pragma once

#include "host/library/sandbox/local.h"

struct clone_order {
    jiffy_sandbox_options options;      /* but none of its pointers */
    const struct net_settings *network; /* or NULL */
    const struct proxy_start *secrets;  /* likewise */
    const char *id;                     /* or NULL for a new one */
    bool record;                        /* the monitor notes each page that its pager serves */
    bool is_trial;                      /* of a snapshot that this host has just made */
    bool logs_writes; /* from the start, which is exact and makes the first reset quick */
    bool is_ahead;    /* of its use, so that nothing is worth postponing */
    struct mounts mounts;
    struct folders folders;
    const struct traits *traits; /* or NULL */
    jiffy_vm_kind kind;          /* 0 for a plain one */

    /* From a keeper. */
    struct ports *ports; /* as in a network_request */
    int alarm;           /* for its warden */
    bool is_waking;      /* so the guest has `mounts` and `traits` already */

    /* What clone_parse_order has allocated. */
    struct network_plan *own_network;
    struct traits *own_traits;
};

/* Whether this succeeds or not, end with clone_free_order. */
bool clone_parse_order(const jiffy_sandbox_options *options, jiffy_vm_kind kind,
                       struct clone_order *order, jiffy_error *error);
void clone_free_order(struct clone_order *order);

/* No time limit runs yet. */
struct local *clone_restore(jiffy_snapshot *snapshot, const struct clone_order *order,
                            jiffy_error *error);

/* Has a monitor load the snapshot, and ends that before the guest runs. */
bool clone_try_loading(jiffy_snapshot *snapshot, uint32_t unsafe_without, jiffy_error *error);

/* Like clone_restore, with its time limits running. */
jiffy_sandbox *clone_start(jiffy_snapshot *snapshot, const struct clone_order *order,
                           jiffy_error *error);
