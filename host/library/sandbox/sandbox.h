/* What the two kinds of sandbox have in common: one whose VM this process holds, and a kept one. */
#pragma once

#include "common/wire/control.h"
#include "common/wire/files/folder.h"
#include "host/library/store/stored.h"
#include "host/library/vm/network_plan.h"

enum sandbox_action {
    SANDBOX_STOP,
    SANDBOX_CHECK,   /* fails, with the reason, if the VM has ended */
    SANDBOX_EXPLAIN, /* fails, with the reason why a connection broke off */
    SANDBOX_ABANDON, /* stops a guest that missed a deadline; fails if it was held up meanwhile */
    SANDBOX_PAUSE,
    SANDBOX_RESUME,
    SANDBOX_RESET,
    SANDBOX_HIBERNATE,
};

#define SANDBOX_CUT_BY_HIBERNATION                                                                 \
    "the sandbox hibernated under the command; attach to that to go on"

struct sandbox_status {
    jiffy_statistics statistics;
    jiffy_sandbox_options options;
    size_t console_size;
    char console[CONTROL_TEXT_SIZE];
};

struct update;

/* Any thread may call any of these. */
struct sandbox_driver {
    /*
     * Returns a connection to the agent, or -1. It is not idle until `hold` goes to `disconnect`.
     */
    int (*connect)(jiffy_sandbox *sandbox, int *hold, jiffy_error *error);
    void (*disconnect)(jiffy_sandbox *sandbox, int hold);
    bool (*act)(jiffy_sandbox *sandbox, enum sandbox_action action, jiffy_error *error);
    bool (*status)(jiffy_sandbox *sandbox, struct sandbox_status *status, jiffy_error *error);
    /* One that is `for_disk` has that in order, and is fit for no clone. */
    jiffy_snapshot *(*checkpoint)(jiffy_sandbox *sandbox, bool is_for_disk, jiffy_error *error);
    /* Returns a new descriptor of the journal of a sandbox that has one, or -1. */
    int (*open_journal)(jiffy_sandbox *sandbox, jiffy_error *error);
    void (*destroy)(jiffy_sandbox *sandbox);
    bool (*folders)(jiffy_sandbox *sandbox, struct folders *folders, jiffy_error *error);
    bool (*update)(jiffy_sandbox *sandbox, const struct update *update, jiffy_error *error);
    /* Optional. Keeps a copy for the next waking. */
    bool (*take_secrets)(jiffy_sandbox *sandbox, const struct proxy_start *secrets,
                         jiffy_error *error);
};

/* The first member of each kind's own struct. */
struct jiffy_sandbox {
    const struct sandbox_driver *driver;
    _Atomic unsigned references; /* the caller's, and one for each open process */
    char id[STORE_NAME_MAX];
    int end_fd;
    uint64_t patience_ms;
    uint32_t unsafe_without;              /* for the helpers that serve it */
    struct network_plan *_Atomic network; /* or NULL */

    /* What jiffy_sandbox_close does, which includes sandbox_release. */
    void (*close)(jiffy_sandbox *sandbox);
    void *close_context;
    const jiffy_sandbox_options *options; /* NULL if only a keeper knows them */
};

/* A command that exercises what any call needs. An image that lacks the program will do. */
extern const jiffy_command sandbox_default_call;

bool sandbox_make_id(char id[STORE_NAME_MAX], jiffy_error *error);
void sandbox_release(jiffy_sandbox *sandbox);

/* Takes over a plan, in place of the one that it had. */
void sandbox_set_network(jiffy_sandbox *sandbox, struct network_plan *plan);

/* jiffy_sandbox_run, which shows each event to `observe`. */
jiffy_result *sandbox_run(jiffy_sandbox *sandbox, const jiffy_command *command,
                          void (*observe)(void *context, const jiffy_event *event), void *context,
                          jiffy_error *error);

/* Runs a request_builtin whose output is of no use. */
bool sandbox_run_builtin(jiffy_sandbox *sandbox, const jiffy_command *command, jiffy_error *error);

/* Runs sandbox_default_call, whatever its exit status. */
bool sandbox_warm_up(jiffy_sandbox *sandbox, jiffy_error *error);
