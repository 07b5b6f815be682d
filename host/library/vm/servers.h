/* The helpers that serve a VM's folders. If one ends, so does the VM. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "common/wire/files/folder.h"
#include "host/library/jail/jailed.h"

/* Starts out as zeros. */
struct server {
    bool is_started, has_thread;
    atomic_bool is_dismissed, has_failed;
    struct jailed jailed;
    struct jail_process monitor;
    pthread_t thread; /* which waits for the helper to end */
};

struct server_plan {
    struct folder_start start;
    int folder, connection; /* they stay the caller's */
    uint32_t unsafe_without;
    uint64_t patience_ms;
};

/* Returns once the guest has mounted the folder. Even if this fails, end with servers_stop. */
bool servers_start(struct server *server, const struct server_plan *plan,
                   const struct jail_process *monitor, int cgroup, jiffy_error *error);

/* True if one of them had ended by itself. `why`, which may be NULL, then says how. */
bool servers_stop(struct server *servers, size_t count, jiffy_error *why);
