/* virtio-net between a hostile guest and a hostile link. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "devices/net.h"
#include "tests/fuzz/machine.h"

static struct net *net;
static int far_end;

static struct virtio_device *create(const struct device_host *host)
{
    int ends[2] = {-1, -1};
    if (fuzz_below(8) < 7)
        EXPECT(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
    far_end = ends[1];
    net = calloc(1, sizeof(*net));
    net_init(net, host, 0, ends[0]);
    return &net->device;
}

static void destroy(void)
{
    close(net->link);
    close(far_end);
    free(net);
}

static void take_frames(void)
{
    for (ssize_t size; (size = recv(far_end, NULL, 0, MSG_TRUNC)) > 0;)
        EXPECT(!net->holding && size >= (ssize_t)NET_FRAME_MIN && size <= NET_FRAME_MAX);
}

static void send_frame(void)
{
    static uint8_t frame[NET_FRAME_MAX + 2];
    frame[offsetof(struct virtio_net_hdr_v1, flags)] = (uint8_t)fuzz_below(4);
    frame[offsetof(struct virtio_net_hdr_v1, gso_type)] = (uint8_t)CHOOSE(0, 0, 1, 4, 3);
    send(far_end, frame, CHOOSE(72, 1526, 9000, NET_FRAME_MIN, 1, NET_FRAME_MAX, sizeof(frame)), 0);
}

static void act_as_host(void)
{
    unsigned choice = fuzz_below(16);
    if (choice < 10) {
        send_frame();
    } else if (choice < 15) {
        take_frames();
        net->holding = choice == 14;
    } else {
        shutdown(far_end, fuzz_below(2) ? SHUT_RDWR : SHUT_WR);
    }
}

static void check_gate(void)
{
    if (net->holding)
        take_frames();
}

void fuzz_one(void)
{
    static const struct machine_device kind = {create, destroy, NULL, act_as_host, check_gate};
    machine_run(&kind);
}
