/* Ends a jailed program. */
#include "host/library/jail/child.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

void child_kill(const struct jail_process *process)
{
    syscall(SYS_pidfd_send_signal, process->pidfd, SIGKILL, NULL, 0);
}

/* The caller's own SIGCHLD handling may reap it first. */
int child_reap(const struct jail_process *process)
{
    siginfo_t status = {0};
    child_kill(process);
    TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)process->pidfd, &status, WEXITED));
    return status.si_code == CLD_KILLED || status.si_code == CLD_DUMPED ? status.si_status : 0;
}
