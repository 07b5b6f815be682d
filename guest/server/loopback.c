/* Reaches servers that listen only on the guest's own 127.0.0.1 or ::1. */
#include "guest/server/loopback.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/io.h"
#include "common/wire/addresses.h"
#include "guest/server/pour.h"

static void send_at_once(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static int connect_to(const void *address, socklen_t size)
{
    int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, address, size) < 0)
        io_close(&fd);
    return fd;
}

static int reach(uint16_t port)
{
    struct sockaddr_in old = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 new = {AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = connect_to(&old, sizeof(old)), error_number = errno;
    if (fd < 0 && (fd = connect_to(&new, sizeof(new))) < 0)
        errno = error_number;
    else
        send_at_once(fd);
    return fd;
}

/* With it, closing the socket resets it, so that no peer takes a part for the whole. */
static void cut_off(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    shutdown(fd, SHUT_RD);
}

/* Returns the id of a child that does it, or -1. */
static pid_t send_in_child(int source, int server)
{
    pid_t child = fork();
    if (child != 0)
        return child;
    if (pour_up_to(source, server, UINT64_MAX))
        shutdown(server, SHUT_WR);
    else if (errno != EPIPE) /* a server may answer without reading all that it is sent */
        cut_off(server);
    _exit(EXIT_SUCCESS);
}

bool loopback_connect(char **operands, const struct user *owner, struct tree_stream *stream)
{
    (void)owner;
    signal(SIGPIPE, SIG_IGN);
    int server = reach((uint16_t)strtoul(operands[0], NULL, 10));
    pid_t sender = server >= 0 ? send_in_child(STDIN_FILENO, server) : -1;
    if (sender < 0)
        return tree_fail(stream, "connect to the port", operands[0]);
    bool is_whole = pour_up_to(server, STDOUT_FILENO, UINT64_MAX) ||
                    tree_fail(stream, "read from the port", operands[0]);
    kill(sender, SIGKILL);
    return is_whole;
}

int loopback_listen(void)
{
    struct sockaddr_in own = {AF_INET, htons(ADDRESSES_DETOUR_PORT), {htonl(ADDRESSES_GUEST)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&own, sizeof(own)) < 0 || listen(fd, SOMAXCONN) < 0)
        io_close(&fd);
    return fd;
}

static _Noreturn void relay(int client, uint16_t port)
{
    setpriority(PRIO_PROCESS, 0, 0);
    dup2(client, STDIN_FILENO);
    close_range(STDERR_FILENO + 1, ~0u, 0);
    client = STDIN_FILENO;
    send_at_once(client);
    int server = reach(port);
    pid_t sender = server >= 0 ? send_in_child(client, server) : -1;
    if (sender > 0 && pour_up_to(server, client, UINT64_MAX)) {
        shutdown(client, SHUT_WR);
    } else {
        cut_off(client);
        if (sender > 0)
            kill(sender, SIGKILL);
    }
    _exit(EXIT_SUCCESS);
}

void loopback_accept(int listener)
{
    struct sockaddr_in peer = {0};
    int client =
        accept4(listener, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}, SOCK_CLOEXEC);
    bool is_detour = (ntohl(peer.sin_addr.s_addr) & ~0xffffu) == ADDRESSES_DETOUR_PEERS;
    if (client >= 0 && is_detour && fork() == 0)
        relay(client, ntohs(peer.sin_port));
    io_close(&client);
}
