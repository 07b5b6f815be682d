/* Every system call that the gateway may make, and why. It can open no file and start nothing. */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "host/helpers/syscalls.h"

/* clang-format off */
#define SOCKET(family, type) \
    "socket", {WITH(0, family), WITH_ANY(1, type, SOCK_NONBLOCK | SOCK_CLOEXEC), WITH(2, 0)}
#define OPTION(level, name) "setsockopt", {WITH(1, level), WITH(2, name)}
/* clang-format on */

const struct policy_rule policy_rules[] = {
    {POLICY_MAIN, "exit_group"},
    {POLICY_MAIN, "clock_gettime"},
    {POLICY_MAIN, "poll"},
    {POLICY_MAIN, "restart_syscall"}, /* a poll that was interrupted by a stop or a freeze */

    /* Relaying, the log, and the stack's messages. */
    {POLICY_MAIN, "read"},
    {POLICY_MAIN, "write"},
    {POLICY_MAIN, "recvmsg", {WITHOUT(2, MSG_OOB)}},
    {POLICY_MAIN, "sendmsg", {WITHOUT(2, MSG_OOB)}},
    {POLICY_MAIN, "shutdown"},
    {POLICY_MAIN, "close"},

    /* Connections, by plain TCP and UDP. A Unix socket with no peer could reach the host's. */
    {POLICY_MAIN, SOCKET(AF_INET, SOCK_STREAM)},
    {POLICY_MAIN, SOCKET(AF_INET, SOCK_DGRAM)},
    {POLICY_MAIN, "socketpair", {WITH(0, AF_UNIX), WITH(1, SOCK_STREAM | SOCK_NONBLOCK)}},
    {POLICY_MAIN, "connect"},
    {POLICY_MAIN, "accept4"},
    {POLICY_MAIN, "getsockopt", {WITH(1, SOL_SOCKET), WITH(2, SO_ERROR)}},
    {POLICY_MAIN, OPTION(SOL_SOCKET, SO_KEEPALIVE)},
    {POLICY_MAIN, OPTION(SOL_SOCKET, SO_LINGER)},          /* resets a connection that is cut off */
    {POLICY_MAIN, OPTION(IPPROTO_TCP, TCP_NOTSENT_LOWAT)}, /* but not before its last bytes */
    {POLICY_MAIN, OPTION(IPPROTO_TCP, TCP_NODELAY)},
    {POLICY_MAIN, OPTION(IPPROTO_TCP, TCP_KEEPIDLE)},
    {POLICY_MAIN, OPTION(IPPROTO_TCP, TCP_SYNCNT)},
    {POLICY_MAIN, OPTION(IPPROTO_IP, IP_MULTICAST_IF)}, /* tells whether an address is the host's */

    /* Looking names up. The host's resolver may have an IPv6 address. */
    {POLICY_MAIN, "lseek"}, /* /etc/hosts */
    {POLICY_MAIN, SOCKET(AF_INET6, SOCK_STREAM)},
    {POLICY_MAIN, SOCKET(AF_INET6, SOCK_DGRAM)},
    {POLICY_MAIN, OPTION(IPPROTO_TCP, TCP_FASTOPEN_CONNECT)}, /* later releases of c-ares */
    {POLICY_MAIN, "sendto", {WITHOUT(3, MSG_OOB)}},
    {POLICY_MAIN, "recvfrom", {WITHOUT(3, MSG_OOB)}},
    {POLICY_MAIN, "writev"},
    {POLICY_MAIN, "getsockname"},
    {POLICY_MAIN, "getrandom"},
    {POLICY_MAIN, "fcntl", {WITH(1, F_GETFL)}},
    {POLICY_MAIN, "fcntl", {WITH(1, F_SETFL)}},
    {POLICY_MAIN, "fcntl", {WITH(1, F_SETFD)}},

    SYSCALLS_OF_MALLOC,
};

const size_t policy_rule_count = sizeof(policy_rules) / sizeof(*policy_rules);
const int policy_refusal = 0;
