/* Every system call that the gateway may make, and why. It can open no file and start nothing. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "jailer/policy.h"

const struct policy_rule policy_rules[] = {
    {POLICY_MAIN, "exit_group"},
    {POLICY_MAIN, "clock_gettime"},
    {POLICY_MAIN, "poll"},
    {POLICY_MAIN, "restart_syscall"}, /* a poll that was interrupted by a stop or a freeze */

    /* Relaying, the log, and the stack's messages. */
    {POLICY_MAIN, "read"},
    {POLICY_MAIN, "write"},
    {POLICY_MAIN, "recvmsg", WITHOUT(2, MSG_OOB)},
    {POLICY_MAIN, "sendmsg", WITHOUT(2, MSG_OOB)},
    {POLICY_MAIN, "shutdown"},
    {POLICY_MAIN, "close"},

    /* Connections. A Unix socket with no peer could reach the host's abstract ones. */
    {POLICY_MAIN, "socket", WITH(0, AF_INET)},
    {POLICY_MAIN, "socketpair", WITH(1, SOCK_STREAM | SOCK_NONBLOCK)},
    {POLICY_MAIN, "connect"},
    {POLICY_MAIN, "accept4"},
    {POLICY_MAIN, "setsockopt"},
    {POLICY_MAIN, "getsockopt", WITH(2, SO_ERROR)},

    /* Looking names up. */
    {POLICY_MAIN, "lseek"},                     /* /etc/hosts */
    {POLICY_MAIN, "socket", WITH(0, AF_INET6)}, /* the host's resolver may have such an address */
    {POLICY_MAIN, "sendto", WITHOUT(3, MSG_OOB)},
    {POLICY_MAIN, "recvfrom", WITHOUT(3, MSG_OOB)},
    {POLICY_MAIN, "writev"},
    {POLICY_MAIN, "getsockname"},
    {POLICY_MAIN, "getrandom"},
    {POLICY_MAIN, "fcntl", WITH(1, F_GETFL)},
    {POLICY_MAIN, "fcntl", WITH(1, F_SETFL)},
    {POLICY_MAIN, "fcntl", WITH(1, F_SETFD)},

    /* malloc. */
    {POLICY_MAIN, "brk"},
    {POLICY_MAIN, "mmap", WITHOUT(2, PROT_EXEC)},
    {POLICY_MAIN, "mremap"},
    {POLICY_MAIN, "munmap"},
};

const size_t policy_rule_count = sizeof(policy_rules) / sizeof(*policy_rules);
