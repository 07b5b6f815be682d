/* Ends a VM at its lifetime or its idle limit. */
#include "host/library/sandbox/warden.h"

#include "common/clock.h"
#include "host/library/system/thread.h"

static const jiffy_error too_old = {
    JIFFY_ERROR_LIMIT, "the sandbox reached its lifetime limit; start another, with a longer one"};
static const jiffy_error too_idle = {
    JIFFY_ERROR_LIMIT, "the sandbox reached its idle limit; start another, with a longer one"};

void warden_init(struct warden *warden, warden_stop *stop, warden_last_use *last_use, void *context)
{
    *warden = (struct warden){stop, last_use, context, PTHREAD_MUTEX_INITIALIZER,
                              PTHREAD_COND_INITIALIZER};
}

static uint64_t end_of_idleness(const struct warden *warden)
{
    if (warden->calls > 0 || warden->idle_deadline == CLOCK_NEVER)
        return CLOCK_NEVER;
    uint64_t last_use = warden->last_use(warden->context);
    uint64_t after_use = last_use ? last_use + warden->idle_timeout_ms * 1000 : 0;
    return after_use > warden->idle_deadline ? after_use : warden->idle_deadline;
}

static void *keep_watch(void *argument)
{
    struct warden *warden = argument;
    const jiffy_error *reason = NULL;
    pthread_mutex_lock(&warden->lock);
    while (!warden->dismissed && !reason) {
        uint64_t idle_end = end_of_idleness(warden);
        uint64_t deadline = idle_end < warden->end_of_life ? idle_end : warden->end_of_life;
        if (clock_now() >= deadline)
            reason = deadline == warden->end_of_life ? &too_old : &too_idle;
        else
            thread_wait(&warden->changed, &warden->lock, deadline);
    }
    pthread_mutex_unlock(&warden->lock);
    if (reason)
        warden->stop(warden->context, reason);
    return NULL;
}

bool warden_start(struct warden *warden, uint64_t lifetime_ms, uint64_t idle_timeout_ms,
                  jiffy_error *error)
{
    if (lifetime_ms == 0 && idle_timeout_ms == 0)
        return true;
    warden->end_of_life = clock_limit(lifetime_ms);
    warden->idle_timeout_ms = idle_timeout_ms;
    warden->idle_deadline = clock_limit(idle_timeout_ms);
    return warden->has_thread = thread_launch(&warden->thread, keep_watch, warden, error);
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
}

void warden_release(struct warden *warden)
{
    warden_rewind(warden);
    pthread_cond_destroy(&warden->changed);
    pthread_mutex_destroy(&warden->lock);
}
