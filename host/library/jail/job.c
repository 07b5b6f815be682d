/* Follows a jailed helper that does one job. */
#include "host/library/jail/job.h"

#include <errno.h>
#include <signal.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/library/system/cancel.h"
#include "host/library/untrusted/job_message.h"

bool job_start(struct jailed *helper, const struct jailed_plan *plan, jiffy_error *error)
{
    return jailed_start(helper, plan, error) &&
           jailed_await(helper, clock_deadline(JAILED_PATIENCE_MS), error);
}

bool job_hear(struct jailed *helper, struct job_message *message, uint64_t deadline,
              jiffy_error *error)
{
    const char *name = helper->program->name;
    if (!cancel_await(helper->socket, deadline, error))
        return false;
    ssize_t size = io_receive_message(helper->socket, message, sizeof(*message), NULL, 0, deadline);
    if (size < 0)
        return error_system(error, "cannot hear %s", name);
    if (job_message_check(message, (size_t)size))
        return true;
    bool was_caught = child_reap(&helper->process) == SIGSYS;
    return error_set(error, JIFFY_ERROR_SYSTEM, "%s %s", name,
                     was_caught ? "was killed for a forbidden system call; distrust its input"
                                : "crashed or was killed; check its input, and the host's memory");
}
