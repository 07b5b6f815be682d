/* The waits that jiffy_cancel_on can cut short. */
#include "host/library/system/cancel.h"

#include <errno.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"

static _Thread_local int trigger = -1;

int jiffy_cancel_on(int fd)
{
    int before = trigger;
    trigger = fd;
    return before;
}

struct pollfd cancel_watch(void)
{
    return (struct pollfd){trigger, POLLIN, 0};
}

bool cancel_await(int fd, uint64_t deadline, jiffy_error *error)
{
    struct pollfd watches[] = {cancel_watch(), {fd, POLLIN, 0}};
    if (trigger >= 0)
        TEMP_FAILURE_RETRY(poll(watches, 2, clock_ms_until(deadline)));
    return !watches[0].revents || error_set(error, JIFFY_ERROR_CANCELLED, "the call was cancelled");
}

bool cancel_check(jiffy_error *error)
{
    return cancel_await(-1, 0, error);
}
