/* Lets a signal end the command only after it has cleaned up, and has written its volumes out. */
#include "common/interruption.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "common/error.h"

static int cancellation = -1;
static volatile sig_atomic_t received;

static void note(int number)
{
    int error_number = errno;
    received = number;
    eventfd_write(cancellation, 1);
    errno = error_number;
}

void interruption_defer(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM};
    if ((cancellation = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return;
    jiffy_cancel_on(cancellation);
    struct sigaction before, deferring = {.sa_handler = note, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &deferring, NULL);
}

bool interruption_check(jiffy_error *error)
{
    return !received || error_set(error, JIFFY_ERROR_CANCELLED, "the call was cancelled");
}

void interruption_deliver(void)
{
    if (!received)
        return;
    fflush(stdout);
    signal(received, SIG_DFL);
    raise(received);
}
