/* The guest's network interface, which is up only while the host has attached a link to it. */
#include "guest/agent/network.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

#include "common/wire/addresses.h"
#include "guest/system/interface.h"

/* The states in which a socket would wait for a peer that is gone. */
#define WAITING_STATES                                                                             \
    (1u << TCP_ESTABLISHED | 1u << TCP_SYN_RECV | 1u << TCP_FIN_WAIT1 | 1u << TCP_FIN_WAIT2)

static uint64_t current_link;

void network_init(void)
{
    /* The driver allocates its buffers when it first goes up. Better here than in every clone. */
    if (interface_configure(ADDRESSES_GUEST, ADDRESSES_NETMASK, ADDRESSES_GATEWAY_TEXT) &&
        interface_raise(ADDRESSES_GATEWAY))
        interface_lower();
}

struct socket_request {
    struct nlmsghdr header;
    struct inet_diag_req_v2 body;
};

static bool ask_kernel(int netlink, uint16_t type, uint16_t flags, struct inet_diag_req_v2 body)
{
    struct socket_request request = {{sizeof(request), type, NLM_F_REQUEST | flags}, body};
    return send(netlink, &request, sizeof(request), 0) == sizeof(request);
}

static bool crosses_link(const struct inet_diag_msg *found)
{
    int last = found->idiag_family == AF_INET6 ? 3 : 0; /* an IPv4 address ends a mapped one */
    return found->id.idiag_src[last] == htonl(ADDRESSES_GUEST) &&
           found->id.idiag_dst[last] != htonl(ADDRESSES_GUEST);
}

/* Or a process that reads from one would wait for ever. Needs CONFIG_INET_DIAG_DESTROY. */
static void abort_connections(uint8_t family)
{
    int listing = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    int orders = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    struct inet_diag_req_v2 body = {family, IPPROTO_TCP, .idiag_states = WAITING_STATES};
    _Alignas(struct nlmsghdr) char answer[8192];
    ssize_t size;
    bool more = ask_kernel(listing, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, body);
    while (more && (size = recv(listing, answer, sizeof(answer), 0)) > 0) {
        for (struct nlmsghdr *part = (struct nlmsghdr *)answer; more && NLMSG_OK(part, size);
             part = NLMSG_NEXT(part, size)) {
            const struct inet_diag_msg *found = NLMSG_DATA(part);
            more = part->nlmsg_type == SOCK_DIAG_BY_FAMILY;
            if (more && crosses_link(found)) {
                body.id = found->id;
                ask_kernel(orders, SOCK_DESTROY, 0, body);
            }
        }
    }
    close(listing);
    close(orders);
}

static void forget_link(void)
{
    abort_connections(AF_INET);
    abort_connections(AF_INET6);
    interface_forget(ADDRESSES_GATEWAY);
}

bool network_follow(uint64_t link)
{
    uint64_t before = current_link;
    if (link == before)
        return true;
    if (before == 0 && !interface_raise(ADDRESSES_GATEWAY))
        return false;
    if (before != 0)
        forget_link();
    if (link == 0)
        interface_lower();
    current_link = link;
    return true;
}
