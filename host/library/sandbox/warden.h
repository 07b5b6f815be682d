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

    /* At a limit that is not to end the VM, it writes to this eventfd instead. */
    int alarm;
    bool alarms_at_age, alarms_when_idle;
    uint64_t quiet_until;
};

void warden_init(struct warden *warden, warden_stop *stop, warden_last_use *last_use,
                 void *context);

/* Each counts from now. 0 leaves it as it is, and JIFFY_FOREVER lifts it. The first limit starts
 * the thread. */
bool warden_move(struct warden *warden, uint64_t lifetime_ms, uint64_t idle_timeout_ms,
                 jiffy_error *error);

void warden_set_alarms(struct warden *warden, int alarm, bool at_age, bool when_idle);

/* Whether the limit of an alarm is still reached. */
bool warden_is_due(struct warden *warden);

/* In milliseconds, or JIFFY_FOREVER. */
uint64_t warden_life_left(struct warden *warden);

/* Around each call and each pause, during which the sandbox is not idle. */
void warden_enter(struct warden *warden);
void warden_leave(struct warden *warden);

/* Stops its clocks, after which it can be started again. */
void warden_rewind(struct warden *warden);

void warden_release(struct warden *warden);
