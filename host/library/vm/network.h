/* One VM's network: a TAP device, or the two helpers that common/wire/network.h describes. */
#pragma once

#include "common/wire/network.h"
#include "host/library/jail/jailed.h"
#include "host/library/vm/ports.h"
#include "host/library/vm/postponed.h"
#include "host/library/vm/proxy.h"

enum network_helper {
    NETWORK_GATEWAY,
    NETWORK_STACK,
    NETWORK_HELPERS
};

struct network_request {
    const struct net_settings *settings;
    const char *id; /* for the log */
    uint32_t unsafe_without;
    int cgroup;                        /* or -1 */
    bool may_postpone;                 /* the helpers, until the guest sends its first frame */
    const struct proxy_start *secrets; /* or NULL */
    struct ports
        *ports; /* optional: open already, in place of the settings', and they outlast it */
};

struct network {
    struct jailed helpers[NETWORK_HELPERS];
    struct proxy proxy;
    int journal;            /* outlasts the helpers */
    struct ports own_ports; /* unless the request lends it others */

    /* What the helpers start from. */
    struct network_request request;
    struct net_start *start;
    int stack_files[NET_STACK_FILES], gateway_files[NET_GATEWAY_FILES];
    struct postponed postponed;
    jiffy_error late_failure; /* of a postponed start */
};

void network_init(struct network *network);

/* Returns the monitor's end of the link, or -1. The helpers may still be on their way. */
int network_start(struct network *network, const struct network_request *request,
                  jiffy_error *error);

/* The same again with the same ports, once the monitor has closed its link. The log starts anew. */
int network_restart(struct network *network, jiffy_error *error);

struct ports *network_ports(struct network *network);

/* Starts the helpers now if they are postponed. It goes before any change to the ports or rules. */
void network_hasten(struct network *network);

/*
 * Has the gateway follow the ports as they are now, and these rules unless they are NULL. While it
 * `is_holding`, new connections wait at the ports. After a failure, the old rules may still hold.
 */
bool network_change(struct network *network, const struct net_settings *rules, bool is_holding,
                    jiffy_error *error);

/* Waits until the helpers are jailed, unless they are postponed. */
bool network_await(struct network *network, uint64_t patience_ms, jiffy_error *error);

/* Once the monitor has gone. Lets the log be completed, and frees the ports. If `why` is not NULL,
 * it gets the reason for which the monitor lost its link. */
void network_stop(struct network *network, jiffy_error *why);

/* Stops it, if that is still to do. */
void network_release(struct network *network);

/* Whether ending the VM now would cut a connection off. */
bool network_is_sending(const struct network *network);

/* Waits, for a bounded time, until what the guest has sent is out, or `end_fd` is readable. */
void network_drain(const struct network *network, int end_fd);

/* When a published port last had a connection, or 0. */
uint64_t network_last_served(const struct network *network);

/* Fills in the ports and the totals. */
void network_describe(struct network *network, jiffy_statistics *statistics);

struct net_totals network_read_totals(int journal);

/* The whole lines in a journal, and a NUL. */
char *network_read_journal(int journal, size_t *size, jiffy_error *error);
