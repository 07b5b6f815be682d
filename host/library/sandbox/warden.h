/*
 * Ends a VM at its lifetime or its idle limit. It is a thread here, since no monitor is trusted to.
 */
#pragma once

#include <pthread.h>

#include "sdk/include/jiffy.h"

typedef void warden_stop(void *context, const jiffy_error *reason);

/* When it was last in use other than by a call, or 0. */
typedef uint64_t warden_last_use(void *context);

struct warden {
    warden_stop *stop;
    warden_last_use *last_use;
    void *context;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    bool has_thread, dismissed;
    uint64_t end_of_life, idle_timeout_ms, idle_deadline;
    unsigned calls; /* under way */
};

void warden_init(struct warden *warden, warden_stop *stop, warden_last_use *last_use,
                 void *context);

/* Starts no thread if both are 0. */
bool warden_start(struct warden *warden, uint64_t lifetime_ms, uint64_t idle_timeout_ms,
                  jiffy_error *error);

/* Around each call and each pause, during which the sandbox is not idle. */
void warden_enter(struct warden *warden);
void warden_leave(struct warden *warden);

/* Stops its clocks, after which it can be started again. */
void warden_rewind(struct warden *warden);

void warden_release(struct warden *warden);
