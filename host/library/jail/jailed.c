/* The one way to start a jailed program, and to learn that it is jailed or why it is not. */
#include "host/library/jail/jailed.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "host/library/jail/walls.h"
#include "host/library/untrusted/verdict.h"

bool jailed_start(struct jailed *jailed, const struct jailed_plan *plan, jiffy_error *error)
{
    char path[PATH_MAX];
    *jailed = JAILED_NONE;
    if (!walls_check(plan->without, error) || !paths_helper(path, plan->program->name, error))
        return false;
    /* The program would refuse this too, but its verdict could not say why. */
    if ((plan->without & JAIL_MOUNT) && !(plan->without & JAIL_ROOT))
        return walls_explain(path, JAIL_ROOT, EPERM, plan->without, error);
    uint32_t failed = spawner_start(jailed, path, plan);
    return !failed || walls_explain(path, failed, errno, plan->without, error);
}

static bool explain_failure(const struct jailed *jailed, const struct jailed_verdict *verdict,
                            jiffy_error *error)
{
    char meaning[128];
    return error_set(error, jailed->program->code, "%s cannot %s (%s)", jailed->program->name,
                     verdict->action, strerror_r(verdict->error_number, meaning, sizeof(meaning)));
}

static bool explain_absence(const struct jailed_program *program, ssize_t size, jiffy_error *error)
{
    if (size < 0 && errno != ETIMEDOUT)
        return error_system(error, "cannot hear %s", program->name);
    if (size < 0)
        return error_set(error, program->code, "%s did not start in time; check the host's load",
                         program->name);
    if (program->packages)
        return error_set(error, program->code,
                         "%s ended as it started; see whether its libraries are installed (%s)",
                         program->name, program->packages);
    return error_set(error, program->code,
                     "%s ended as it started; see whether the host ran out of memory",
                     program->name);
}

bool jailed_await(struct jailed *jailed, uint64_t deadline, jiffy_error *error)
{
    struct jailed_verdict verdict;
    if (jailed->is_confined)
        return true;
    ssize_t size = io_receive_message(jailed->socket, &verdict, sizeof(verdict), NULL, 0, deadline);
    if (size < 0 || !verdict_check(&verdict, (size_t)size))
        return explain_absence(jailed->program, size, error);
    if (verdict.failed_wall)
        return walls_explain(jailed->program->name, verdict.failed_wall, verdict.error_number, 0,
                             error);
    if (*verdict.action)
        return explain_failure(jailed, &verdict, error);
    jailed->is_confined = true;
    return true;
}

/* It may have been taken over by now, so it cannot have us advise doing without a wall. */
bool jailed_reap(struct jailed *jailed, jiffy_error *why)
{
    struct jailed_verdict verdict;
    int signal = child_reap(&jailed->process);
    ssize_t size = io_receive_message(jailed->socket, &verdict, sizeof(verdict), NULL, 0, 0);
    bool has_word = size > 0 && verdict_check(&verdict, (size_t)size) && *verdict.action;
    if (has_word)
        explain_failure(jailed, &verdict, why);
    else if (signal)
        error_set(why, jailed->program->code, "%s was killed by signal %d%s", jailed->program->name,
                  signal, signal == SIGSYS ? " for a forbidden system call" : "");
    return has_word || signal;
}
