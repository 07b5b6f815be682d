/* All the commands that the agent knows. */
#include "guest/sessions/jobs.h"

static struct job *first;

struct job *jobs_first(void)
{
    return first;
}

/* A process id names only the latest that had it. */
void jobs_add(struct job *job)
{
    struct job **link = &first;
    for (; *link; link = &(*link)->next)
        if (job->is_listed && (*link)->command.pid == job->command.pid)
            (*link)->is_listed = false;
    *link = job;
}

size_t jobs_count_open(void)
{
    size_t count = 0;
    for (const struct job *job = first; job; job = job->next)
        count += job->state != JOB_OVER;
    return count;
}

struct job *jobs_find(pid_t pid)
{
    struct job *job = first;
    while (job && !(job->is_listed && job->command.pid == pid))
        job = job->next;
    return job;
}

void jobs_tidy(void)
{
    size_t remembered = 0;
    for (const struct job *job = first; job; job = job->next)
        remembered += job->state == JOB_OVER && job->is_listed;
    for (struct job **link = &first, *job; (job = *link);) {
        if (job->state != JOB_OVER || (job->is_listed && remembered <= AGENT_ENDED_MAX)) {
            link = &job->next;
            continue;
        }
        remembered -= job->is_listed;
        *link = job->next;
        job_free(job);
    }
}
