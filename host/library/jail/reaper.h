/* Waits for killed monitors in the background. KVM takes many milliseconds to let go of a VM. */
#pragma once

#include <pthread.h>

#include "host/library/jail/cgroup.h"
#include "host/library/jail/spawner.h"

#define REAPER_BACKLOG 8

/* Starts out as zeros. */
struct reaper {
    pthread_mutex_t lock;
    unsigned next;
    struct remains {
        pthread_t thread;
        bool has_thread;
        struct jailed jailed;
        struct cgroup cgroup;
    } remains[REAPER_BACKLOG];
};

/*
 * Takes over the process, the namespace that it has borrowed and its cgroup, but none of its
 * descriptors. With a full backlog, it first waits for the oldest. False if it takes nothing.
 */
bool reaper_take(struct reaper *reaper, struct jailed *jailed, struct cgroup *cgroup);

/* Returns when all have gone. */
void reaper_finish(struct reaper *reaper);
