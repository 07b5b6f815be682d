/* The library's own threads. */
#include "host/library/system/thread.h"

#include <errno.h>
#include <signal.h>

#include "common/clock.h"
#include "common/error.h"

bool thread_launch(pthread_t *thread, void *(*function)(void *), void *argument, jiffy_error *error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int result = pthread_create(thread, NULL, function, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = result;
    return result == 0 || error_system(error, "cannot start a thread");
}

void thread_wait(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline)
{
    struct timespec until = clock_timespec(deadline);
    if (deadline == CLOCK_NEVER)
        pthread_cond_wait(condition, lock);
    else
        pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until);
}
