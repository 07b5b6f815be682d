/* Starts and reaps Jiffy's jailed programs: the monitor and the network's helpers. */
#include "host/library/jail/jailed.h"

#include <errno.h>

#include "common/paths.h"
#include "host/library/jail/layers.h"
#include "host/library/jail/spawner.h"

bool jailed_start(const char *name, int cgroup, uint32_t without, struct jail_process *process,
                  int *control, uint32_t *uid, jiffy_error *error)
{
    char path[PATH_MAX];
    if (!paths_helper(path, name, error))
        return false;
    /* The program would refuse this too, but its report could not say why. */
    if ((without & JAIL_MOUNT) && !(without & JAIL_ROOT))
        return layers_explain_start(path, JAIL_ROOT, EPERM, without, error);
    uint32_t failed = spawner_start(path, cgroup, without, process, control, uid);
    return !failed || layers_explain_start(path, failed, errno, without, error);
}

void jailed_kill(const struct jail_process *process)
{
    spawner_kill(process);
}

int jailed_reap(const struct jail_process *process)
{
    return spawner_reap(process);
}
