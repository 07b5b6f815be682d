/* Ends a VM at its lifetime or its idle limit. */
#include "host/library/sandbox/warden.h"

#include <sys/eventfd.h>
#include <sys/param.h>

#include "common/clock.h"
#include "host/library/system/thread.h"

#define ALARM_INTERVAL_MS 30000 /* at most, while what the alarm asks for fails */

static const jiffy_error too_old = {
    JIFFY_ERROR_LIMIT, "the sandbox reached its lifetime limit; start another, with a longer one"};
static const jiffy_error too_idle = {
    JIFFY_ERROR_LIMIT, "the sandbox reached its idle limit; start another, with a longer one"};

void warden_init(struct warden *warden, warden_stop *stop, warden_last_use *last_use, void *context)
{
    *warden = (struct warden){stop,
                              last_use,
                              context,
                              PTHREAD_MUTEX_INITIALIZER,
                              PTHREAD_COND_INITIALIZER,
                              .end_of_life = CLOCK_NEVER,
                              .idle_deadline = CLOCK_NEVER};
}

static uint64_t end_of_idleness(const struct warden *warden)
{
    if (warden->calls > 0 || warden->idle_deadline == CLOCK_NEVER)
        return CLOCK_NEVER;
    uint64_t last_use = warden->last_use(warden->context);
    uint64_t after_use = last_use ? last_use + warden->idle_timeout_ms * 1000 : 0;
    return after_use > warden->idle_deadline ? after_use : warden->idle_deadline;
}

/* The first of the limits that raise the alarm, or of those that do not. */
static uint64_t next_limit(const struct warden *warden, bool is_alarm)
{
    return MIN(warden->alarms_at_age == is_alarm ? warden->end_of_life : CLOCK_NEVER,
               warden->alarms_when_idle == is_alarm ? end_of_idleness(warden) : CLOCK_NEVER);
}

static void raise_alarm(struct warden *warden)
{
    uint64_t idle_ms = warden->idle_timeout_ms;
    warden->quiet_until =
        clock_limit(idle_ms ? MIN(idle_ms, ALARM_INTERVAL_MS) : ALARM_INTERVAL_MS);
    eventfd_write(warden->alarm, 1);
}

static void *keep_watch(void *argument)
{
    struct warden *warden = argument;
    const jiffy_error *reason = NULL;
    pthread_mutex_lock(&warden->lock);
    while (!warden->dismissed && !reason) {
        uint64_t end = next_limit(warden, false);
        uint64_t alarm = MAX(next_limit(warden, true), warden->quiet_until);
        if (clock_now() >= end)
            reason = end == warden->end_of_life ? &too_old : &too_idle;
        else if (clock_now() >= alarm)
            raise_alarm(warden);
        else
            thread_wait(&warden->changed, &warden->lock, MIN(end, alarm));
    }
    pthread_mutex_unlock(&warden->lock);
    if (reason)
        warden->stop(warden->context, reason);
    return NULL;
}

bool warden_move(struct warden *warden, uint64_t lifetime_ms, uint64_t idle_timeout_ms,
                 jiffy_error *error)
{
    pthread_mutex_lock(&warden->lock);
    if (lifetime_ms)
        warden->end_of_life = clock_limit(lifetime_ms);
    if (idle_timeout_ms) {
        warden->idle_timeout_ms = idle_timeout_ms;
        warden->idle_deadline = clock_limit(idle_timeout_ms);
    }
    warden->quiet_until = 0;
    pthread_cond_signal(&warden->changed);
    bool is_watched =
        warden->has_thread || (lifetime_ms == 0 && idle_timeout_ms == 0) ||
        (warden->has_thread = thread_launch(&warden->thread, keep_watch, warden, error));
    pthread_mutex_unlock(&warden->lock);
    return is_watched;
}

void warden_set_alarms(struct warden *warden, int alarm, bool at_age, bool when_idle)
{
    pthread_mutex_lock(&warden->lock);
    warden->alarm = alarm;
    warden->alarms_at_age = at_age;
    warden->alarms_when_idle = when_idle;
    pthread_cond_signal(&warden->changed);
    pthread_mutex_unlock(&warden->lock);
}

bool warden_is_due(struct warden *warden)
{
    pthread_mutex_lock(&warden->lock);
    bool is_due = clock_now() >= next_limit(warden, true);
    pthread_mutex_unlock(&warden->lock);
    return is_due;
}

uint64_t warden_life_left(struct warden *warden)
{
    pthread_mutex_lock(&warden->lock);
    uint64_t end = warden->end_of_life, now = clock_now();
    pthread_mutex_unlock(&warden->lock);
    return end == CLOCK_NEVER ? JIFFY_FOREVER : end > now ? (end - now) / 1000 : 0;
}

void warden_enter(struct warden *warden)
{
    pthread_mutex_lock(&warden->lock);
    warden->calls++;
    pthread_mutex_unlock(&warden->lock);
}

void warden_leave(struct warden *warden)
{
    pthread_mutex_lock(&warden->lock);
    warden->calls--;
    warden->idle_deadline = clock_limit(warden->idle_timeout_ms);
    pthread_cond_signal(&warden->changed);
    pthread_mutex_unlock(&warden->lock);
}

void warden_rewind(struct warden *warden)
{
    pthread_mutex_lock(&warden->lock);
    warden->dismissed = true;
    pthread_cond_signal(&warden->changed);
    pthread_mutex_unlock(&warden->lock);
    if (warden->has_thread)
        pthread_join(warden->thread, NULL);
    warden->has_thread = warden->dismissed = false;
    warden->end_of_life = warden->idle_deadline = CLOCK_NEVER;
    warden->idle_timeout_ms = 0;
}

void warden_release(struct warden *warden)
{
    warden_rewind(warden);
    pthread_cond_destroy(&warden->changed);
    pthread_mutex_destroy(&warden->lock);
}
