/* What jiffy-source tells libjiffy. If that has gone, the next wait is cancelled. */
#include "host/source/tell.h"

#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"

void tell_caller(const jiffy_error *message)
{
    io_send_message(STDOUT_FILENO, message, sizeof(*message), NULL, 0, CLOCK_NEVER);
}

void tell_step(const char *step)
{
    jiffy_error message;
    error_set(&message, JIFFY_OK, "%s", step);
    if (*step)
        tell_caller(&message);
}
