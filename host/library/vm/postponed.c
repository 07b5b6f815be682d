/* Puts a job off until a socket has a message. */
#include "host/library/vm/postponed.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/io.h"
#include "host/library/system/thread.h"

static void *await_message(void *argument)
{
    const struct postponed *postponed = argument;
    struct pollfd watches[] = {{postponed->socket, POLLIN, 0}, {postponed->dismissal, POLLIN, 0}};
    int waiting = 0;
    TEMP_FAILURE_RETRY(poll(watches, 2, -1));
    /* Only a hang-up or the dismissal, with nothing left to read, shows that it is not needed. */
    if (ioctl(postponed->socket, FIONREAD, &waiting) < 0 || waiting > 0 ||
        (!watches[1].revents && !(watches[0].revents & POLLHUP)))
        postponed->job(postponed->context);
    return NULL;
}

bool postponed_start(struct postponed *postponed, int socket, void (*job)(void *context),
                     void *context, jiffy_error *error)
{
    *postponed = (struct postponed){job, context, socket, eventfd(0, EFD_CLOEXEC)};
    if (postponed->dismissal < 0)
        return error_system(error, "cannot make an eventfd");
    if (thread_launch(&postponed->thread, await_message, postponed, error))
        return postponed->is_waiting = true;
    io_close(&postponed->dismissal);
    return false;
}

void postponed_settle(struct postponed *postponed)
{
    if (!postponed->is_waiting)
        return;
    eventfd_write(postponed->dismissal, 1);
    pthread_join(postponed->thread, NULL);
    io_close(&postponed->dismissal);
    postponed->is_waiting = false;
}
