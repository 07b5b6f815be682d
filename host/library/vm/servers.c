/* The helpers that serve a VM's folders. */
#include "host/library/vm/servers.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "host/library/jail/job.h"
#include "host/library/system/thread.h"

static const struct jailed_program program = {"jiffy-folders", JIFFY_ERROR_SYSTEM};

/* The guest would otherwise wait for ever, as it does for the next helper after a fork. */
static void *await_end(void *argument)
{
    struct server *server = argument;
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){server->jailed.process.pidfd, POLLIN, 0}, 1, -1));
    if (!server->is_dismissed) {
        server->has_failed = true;
        child_kill(&server->monitor);
    }
    return NULL;
}

static bool await_mount(struct server *server, const struct server_plan *plan, jiffy_error *error)
{
    char meaning[128];
    struct job_message outcome;
    const char *place = plan->start.mount.place;
    if (!job_hear(&server->jailed, &outcome, clock_limit(plan->patience_ms), error))
        return errno == ETIMEDOUT &&
               error_set(error, JIFFY_ERROR_GUEST,
                         "the guest did not mount a folder on '%s' in time; on a slow host, raise "
                         "--start-timeout",
                         place);
    if (outcome.error_number == ENODEV)
        return error_set(error, JIFFY_ERROR_GUEST,
                         "the guest cannot mount a folder on '%s'; its kernel needs FUSE and "
                         "overlayfs",
                         place);
    return outcome.error_number == 0 ||
           error_set(error, JIFFY_ERROR_GUEST, "the guest cannot mount a folder on '%s' (%s)",
                     place, strerror_r(outcome.error_number, meaning, sizeof(meaning)));
}

bool servers_start(struct server *server, const struct server_plan *plan,
                   const struct jail_process *monitor, int cgroup, jiffy_error *error)
{
    struct jailed_plan order = {
        .program = &program,
        .start = &plan->start,
        .start_size = sizeof(plan->start),
        .files = &plan->connection,
        .file_count = 1,
        .folder = &plan->folder,
        .cgroup = &cgroup,
        .without = plan->unsafe_without,
    };
    *server = (struct server){.is_started = true, .monitor = *monitor};
    return job_start(&server->jailed, &order, error) && await_mount(server, plan, error) &&
           (server->has_thread = thread_launch(&server->thread, await_end, server, error));
}

bool servers_stop(struct server *servers, size_t count, jiffy_error *why)
{
    bool has_failed = false;
    for (struct server *server = servers; server < servers + count; server++) {
        if (!server->is_started)
            continue;
        server->is_dismissed = true;
        child_kill(&server->jailed.process);
        if (server->has_thread)
            pthread_join(server->thread, NULL);
        jiffy_error cause = {.message = "jiffy-folders ended"};
        if (server->has_failed) {
            jailed_reap(&server->jailed, &cause);
            error_set(why, JIFFY_ERROR_SYSTEM,
                      "the shared folder's helper %.700s, so the sandbox was ended; what it had "
                      "synced is in the folder, so start another",
                      cause.message);
        }
        has_failed |= server->has_failed;
        spawner_release(&server->jailed);
        server->is_started = false;
    }
    return has_failed;
}
