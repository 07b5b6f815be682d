/*
 * Carries frames between a link, on standard input, and a new TAP device, so that the kernel of its
 * own network namespace can play a guest. With an argument N, it loses every Nth large frame for
 * that guest.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "devices/net.h"

struct way {
    int source, sink;
    unsigned long loses_every, large_count;
    ssize_t size;
    char frame[NET_FRAME_MAX];
};

static void carry(struct way *way)
{
    for (int i = 0; i < 64; i++) {
        if (way->size <= 0 && (way->size = read(way->source, way->frame, NET_FRAME_MAX)) == 0)
            exit(EXIT_SUCCESS);
        if (way->size > NET_MTU && way->loses_every && ++way->large_count % way->loses_every == 0)
            way->size = 0;
        else if (way->size < 0 ||
                 (write(way->sink, way->frame, (size_t)way->size) < 0 && errno == EAGAIN))
            return;
        way->size = 0;
    }
}

int main(int count, char **words)
{
    struct ifreq request = {.ifr_name = "eth0", .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (tap < 0 || ioctl(tap, TUNSETIFF, &request) < 0 ||
        ioctl(tap, TUNSETVNETHDRSZ, &(int){NET_HEADER_SIZE}) < 0 ||
        ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) < 0)
        err(EXIT_FAILURE, "cannot make a TAP device");
    puts("ready");
    fflush(stdout);

    static struct way ways[2];
    ways[1].loses_every = count > 1 ? strtoul(words[1], NULL, 10) : 0;
    ways[0].source = ways[1].sink = tap;
    for (;;) {
        struct pollfd watches[2];
        for (int i = 0; i < 2; i++)
            watches[i] = ways[i].size > 0 ? (struct pollfd){ways[i].sink, POLLOUT, 0}
                                          : (struct pollfd){ways[i].source, POLLIN, 0};
        poll(watches, 2, -1);
        for (int i = 0; i < 2; i++)
            if (watches[i].revents)
                carry(&ways[i]);
    }
}
