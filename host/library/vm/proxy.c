/* The helper that holds a sandbox's secrets. */
#include "host/library/vm/proxy.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "common/error.h"
#include "common/io.h"

static const struct jailed_program program = {"jiffy-proxy", JIFFY_ERROR_NETWORK, "libssl3"};

bool proxy_take(struct proxy *proxy, const struct proxy_start *secrets, struct net_start *gateway,
                jiffy_error *error)
{
    if (!secrets)
        return true;
    if (!(proxy->start = malloc(sizeof(*proxy->start))))
        return error_memory(error);
    *proxy->start = *secrets;
    proxy->start->connections_max = gateway->settings.connections_max;
    _Static_assert(sizeof(gateway->diverted) > NET_DIVERTED_MAX * RULE_TEXT_SIZE, "all hosts fit");
    char *next = gateway->diverted;
    for (uint32_t i = 0; i < secrets->host_count; i++)
        next = stpcpy(next, secrets->hosts[i].rule) + 1;
    return true;
}

/* With no certificates it trusts no server, but may still serve one on this host. */
bool proxy_start(struct proxy *proxy, int cgroup, uint32_t unsafe_without, int *gateway,
                 jiffy_error *error)
{
    int ends[2], files[PROXY_FILES] = {-1, -1};
    if (!proxy->start)
        return true;
    const char *path = proxy->start->certificates;
    if (*path && (files[PROXY_CERTIFICATES] = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        return error_system(error, "cannot read the certificates in %s", path);
    bool is_started =
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0 ||
        error_system(error, "cannot make a socket");
    if (is_started) {
        *gateway = ends[0];
        files[PROXY_GATEWAY] = ends[1];
        struct jailed_plan plan = {&program,    proxy->start,      sizeof(*proxy->start),    files,
                                   PROXY_FILES, .cgroup = &cgroup, .without = unsafe_without};
        is_started = jailed_start(&proxy->jailed, &plan, error);
    }
    for (int i = 0; i < PROXY_FILES; i++)
        io_close(&files[i]);
    return is_started;
}

/* It has read nothing of a guest's by then. */
bool proxy_await(struct proxy *proxy, uint64_t deadline, jiffy_error *error)
{
    static const char start_of_certificate[] = "\n-----BEGIN";
    if (!proxy->start)
        return true;
    if (!jailed_await(&proxy->jailed, deadline, error))
        return false;
    memset(proxy->authority, 0, sizeof(proxy->authority));
    proxy->authority[0] = '\n'; /* in case what it is appended to has no final one */
    io_receive_message(proxy->jailed.socket, proxy->authority + 1, sizeof(proxy->authority) - 2,
                       NULL, 0, deadline);
    return strncmp(proxy->authority, start_of_certificate, strlen(start_of_certificate)) == 0 ||
           error_set(error, JIFFY_ERROR_NETWORK,
                     "jiffy-proxy made no certificate; check the host's load, and its OpenSSL");
}

void proxy_release(struct proxy *proxy)
{
    if (proxy->start)
        explicit_bzero(proxy->start, sizeof(*proxy->start));
    free(proxy->start);
}
