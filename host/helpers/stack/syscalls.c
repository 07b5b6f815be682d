/* Every system call that the stack may make, and why. It can make no socket and open no file. */
#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "host/helpers/syscalls.h"

const struct policy_rule policy_rules[] = {
    {POLICY_MAIN, "exit_group"},
    {POLICY_MAIN, "clock_gettime"},
    {POLICY_MAIN, "poll"},
    {POLICY_MAIN, "restart_syscall"}, /* a poll that was interrupted by a stop or a freeze */

    /* Frames, and messages to and from the gateway. */
    {POLICY_MAIN, "read"},
    {POLICY_MAIN, "write"},
    {POLICY_MAIN, "recvmsg", {WITHOUT(2, MSG_OOB)}},
    {POLICY_MAIN, "writev"}, /* not sendmsg, which could send descriptors */

    /* libslirp's streams, and their placeholders. */
    {POLICY_MAIN, "recvfrom", {WITHOUT(3, MSG_OOB)}},
    {POLICY_MAIN, "sendto", {WITHOUT(3, MSG_OOB)}},
    {POLICY_MAIN, "ioctl", {WITH(1, SIOCOUTQ)}}, /* how much more one can take */
    {POLICY_MAIN, "shutdown"},
    {POLICY_MAIN, "close"},
    {POLICY_MAIN, "dup2"},
    {POLICY_MAIN, "fcntl", {WITH(1, F_DUPFD_CLOEXEC)}},
    {POLICY_MAIN, "fcntl", {WITH(1, F_GETFL)}},
    {POLICY_MAIN, "fcntl", {WITH(1, F_SETFL)}},
    {POLICY_MAIN, "fcntl", {WITH(1, F_GETFD)}},
    {POLICY_MAIN, "fcntl", {WITH(1, F_SETFD)}},

    SYSCALLS_OF_MALLOC,
};

const size_t policy_rule_count = sizeof(policy_rules) / sizeof(*policy_rules);
const int policy_refusal = 0;
