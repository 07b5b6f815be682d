/* Waits for killed monitors in the background. */
#include "host/library/jail/reaper.h"

#include <fcntl.h>

#include "common/io.h"
#include "host/library/system/thread.h"

static void *clear_away(void *argument)
{
    struct remains *remains = argument;
    spawner_release(&remains->jailed);
    cgroup_remove(&remains->cgroup);
    return NULL;
}

static void await(struct remains *remains)
{
    if (remains->has_thread)
        pthread_join(remains->thread, NULL);
    remains->has_thread = false;
}

bool reaper_take(struct reaper *reaper, struct jailed *jailed, struct cgroup *cgroup)
{
    int pidfd = fcntl(jailed->process.pidfd, F_DUPFD_CLOEXEC, 0);
    if (pidfd < 0)
        return false;
    pthread_mutex_lock(&reaper->lock);
    struct remains *remains = &reaper->remains[reaper->next++ % REAPER_BACKLOG];
    await(remains);
    *remains = (struct remains){.jailed = *jailed, .cgroup = *cgroup};
    remains->jailed.process.pidfd = pidfd;
    remains->jailed.socket = -1;
    bool is_taken = remains->has_thread =
        thread_launch(&remains->thread, clear_away, remains, NULL);
    pthread_mutex_unlock(&reaper->lock);
    if (is_taken)
        jailed->namespace = cgroup->parent = cgroup->folder = -1;
    else
        io_close(&pidfd);
    return is_taken;
}

void reaper_finish(struct reaper *reaper)
{
    for (unsigned i = 0; i < REAPER_BACKLOG; i++)
        await(&reaper->remains[i]);
}
