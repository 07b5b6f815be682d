/* Starts and reaps Jiffy's jailed programs: the monitor and the network's helpers. */
#include "sdk/lib/jailed.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sdk/lib/error.h"
#include "sdk/lib/io.h"
#include "sdk/lib/layers.h"
#include "sdk/lib/paths.h"

bool jailed_start(const char *name, int cgroup, uint32_t without, struct jail_process *process,
                  int *control, uint32_t *uid, jiffy_error *error)
{
    char path[PATH_MAX];
    int ends[2];
    if (!paths_helper(path, name, error))
        return false;
    int program = open(path, O_PATH | O_CLOEXEC);
    if (program < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        io_close(&program);
        return error_system(error, "cannot start %s", path);
    }
    *control = ends[0];

    struct jail_process born;
    uint32_t failed = jail_spawn(program, name, ends[1], cgroup, without, &born);
    io_close(&program);
    io_close(&ends[1]);
    if (!failed) {
        *process = born;
        failed = jail_assign_uid(process, without, uid);
    }
    return !failed || layers_explain(failed, errno, error);
}

void jailed_kill(const struct jail_process *process)
{
    syscall(SYS_pidfd_send_signal, process->pidfd, SIGKILL, NULL, 0);
}

/* The caller's own SIGCHLD handling may reap it first. */
int jailed_reap(const struct jail_process *process)
{
    siginfo_t status = {0};
    jailed_kill(process);
    TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)process->pidfd, &status, WEXITED));
    return status.si_code == CLD_KILLED || status.si_code == CLD_DUMPED ? status.si_status : 0;
}
