/* One monitor process, from its start to its end. Any thread may use it. */
#pragma once

#include <pthread.h>

#include "common/wire/control.h"
#include "host/library/jail/cgroup.h"
#include "host/library/jail/jailed.h"
#include "host/library/supplies/supplies.h"
#include "host/library/untrusted/report.h"
#include "host/library/vm/network.h"
#include "host/library/vm/roster.h"
#include "host/library/vm/servers.h"

#define MONITOR_PATIENCE_MS 30000
#define MONITOR_AT_STAKE_SIZE 400

struct monitor {
    pthread_mutex_t lock; /* held from a request until its answer */
    struct jailed jailed;
    char subject[256]; /* the snapshot or the kernel, for messages */
    uint64_t spawned_us;

    struct report report; /* the latest */
    bool has_run;
    uint32_t keys[CONTROL_KEYS];
    struct reaper *reaper; /* or NULL */
    struct cgroup cgroup;
    struct network network;             /* which ends with it */
    struct server servers[SHARE_SLOTS]; /* likewise */
    struct roster_place place;          /* which it leaves as it is killed */
    const jiffy_error *_Atomic stop_reason;
    _Atomic bool ended;
    jiffy_error why_ended;
    char at_stake[MONITOR_AT_STAKE_SIZE]; /* what an ending would lose now; it joins the reason */
};

struct monitor_plan {
    struct control_start start;
    uint32_t unsafe_without;
    int files[CONTROL_FILE_COUNT]; /* they stay the caller's */
    struct cgroup_limits limits;
    const char *subject;
    const struct net_settings *network; /* or NULL */
    const struct proxy_start *secrets;  /* likewise */
    const char *id;                     /* of the sandbox, or NULL for a new one */
    uint64_t patience_ms;               /* for the network's helpers to start */
    bool may_postpone_network;
    struct ports *ports; /* as in a network_request */
    jiffy_vm_kind kind;
    const char *snapshot;      /* its name, or NULL */
    struct supplies *supplies; /* or NULL; they must last as long as the monitor */
};

/* Checks the size, where 0 stands for the default, and marks every file as absent. */
bool monitor_plan_init(struct monitor_plan *plan, uint32_t cpus, uint64_t memory_size,
                       uint32_t unsafe_without, jiffy_error *error);

/* Adds a snapshot's or an image's files. */
void monitor_plan_lend(struct monitor_plan *plan, const jiffy_snapshot *snapshot);

/* Sets the kernel's command line: what Jiffy needs, then `parameters`. */
bool monitor_plan_cmdline(struct monitor_plan *plan, const char *parameters, jiffy_error *error);

/* Whether this succeeds or not, end with monitor_release. The machine is left paused. */
bool monitor_start(struct monitor *monitor, struct monitor_plan *plan, jiffy_error *error);

/* Returns the host's end of a new vsock connection, non-blocking, or -1. It waits
 * neither for the monitor nor for another thread's request. */
int monitor_connect(struct monitor *monitor, enum control_request_type type, uint32_t port,
                    jiffy_error *error);

/* Makes a request that has an answer. A monitor that gives none in time is ended. */
bool monitor_ask(struct monitor *monitor, enum control_request_type type, uint32_t argument,
                 uint64_t patience_ms, struct control_status *status, jiffy_error *error);

/* Makes a request that streams, and has `receive` read the stream to its end or fail. */
bool monitor_stream(struct monitor *monitor, enum control_request_type type,
                    bool (*receive)(void *context, int stream, jiffy_error *error), void *context,
                    jiffy_error *error);

/* Pauses the machine, cuts every connection of its network, and gives it that network afresh. */
bool monitor_renew_network(struct monitor *monitor, uint64_t patience_ms, jiffy_error *error);

/* For a paused machine that has none. If this fails, it still has none. */
bool monitor_add_network(struct monitor *monitor, const struct network_request *request,
                         jiffy_error *error);

/* Connects a new helper to the relay in that slot, which fills in the plan's connection. */
bool monitor_serve_folder(struct monitor *monitor, unsigned slot, struct server_plan *plan,
                          jiffy_error *error);
void monitor_stop_serving(struct monitor *monitor, unsigned slot);

/* For a monitor without a machine, which only tries out its jail. */
bool monitor_await_jail(struct monitor *monitor, jiffy_error *error);

/* Sets what an ending would lose from now on, which may be the empty text. */
void monitor_put_at_stake(struct monitor *monitor, const char *warning);
bool monitor_has_anything_at_stake(struct monitor *monitor);

/* Says why the VM ended or, if it has not, that the guest did `what`. Returns false. */
bool monitor_explain(struct monitor *monitor, const char *what, jiffy_error *error);

/* The end of the guest's console, as of the last CONTROL_STATUS. Returns its size. */
size_t monitor_console(struct monitor *monitor, char text[CONTROL_TEXT_SIZE]);

/* Kills the process; the second waits until it is gone. Requests fail with the static `reason`. */
void monitor_kill(struct monitor *monitor, const jiffy_error *reason);
void monitor_stop(struct monitor *monitor, const jiffy_error *reason);

/* Like monitor_stop, but leaves the waiting to its reaper if it has one. */
void monitor_dismiss(struct monitor *monitor, const jiffy_error *reason);

void monitor_release(struct monitor *monitor);
