/* Every system call that the proxy may make, and why. It can make no socket, and connect none. */
#include <errno.h>
#include <linux/futex.h>
#include <sys/socket.h>

#include "host/helpers/syscalls.h"

const struct policy_rule policy_rules[] = {
    {POLICY_MAIN, "exit_group"},
    {POLICY_MAIN, "clock_gettime"},
    {POLICY_MAIN, "time"}, /* where the host's clock has no vDSO */
    {POLICY_MAIN, "poll"},
    {POLICY_MAIN, "restart_syscall"}, /* a poll that was interrupted by a stop or a freeze */

    /* Connections, the host's certificates, and the gateway's messages. */
    {POLICY_MAIN, "read"},
    {POLICY_MAIN, "write"},
    {POLICY_MAIN, "recvmsg", {WITHOUT(2, MSG_OOB)}},
    /* With fast open, a send could connect one of the host's sockets anew. */
    {POLICY_MAIN, "sendmsg", {WITHOUT(2, MSG_OOB | MSG_FASTOPEN)}},
    {POLICY_MAIN, "setsockopt", {WITH(1, SOL_SOCKET), WITH(2, SO_LINGER)}},
    {POLICY_MAIN, "shutdown"},
    {POLICY_MAIN, "close"},

    /* OpenSSL's randomness, its check for a fork, and its set-up. */
    {POLICY_MAIN, "getrandom"},
    {POLICY_MAIN, "getpid"},
    {POLICY_MAIN, "futex", {WITH(1, FUTEX_WAKE_PRIVATE)}},

    SYSCALLS_OF_MALLOC,
};

const size_t policy_rule_count = sizeof(policy_rules) / sizeof(*policy_rules);

/* Releases of OpenSSL differ in what they look for, such as kernel TLS, and do without it. */
const int policy_refusal = ENOSYS;
