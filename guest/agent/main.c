/* The agent: PID 1 of every guest. It sets the system up, greets the host and runs commands. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#include "common/clock.h"
#include "guest/agent/clone.h"
#include "guest/agent/conventions.h"
#include "guest/agent/fragments.h"
#include "guest/agent/identity.h"
#include "guest/agent/listener.h"
#include "guest/agent/modprobe.h"
#include "guest/agent/sharing.h"
#include "guest/agent/wall_clock.h"
#include "guest/server/cgroup.h"
#include "guest/server/loopback.h"
#include "guest/sessions/server.h"
#include "guest/system/modules.h"
#include "guest/system/system.h"

#define CONNECT_TIMEOUT_S 60

static const struct request_services services = {clone_freeze, clone_take_seed, clone_refusal,
                                                 sharing_start};

/* Any user in the guest can connect too, over vsock's loopback, and must not get to be root. */
static void accept_host(int listener)
{
    struct sockaddr_vm peer = {0};
    int connection = accept4(listener, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)},
                             SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection >= 0 && peer.svm_cid == VMADDR_CID_HOST)
        server_add(connection);
    else if (connection >= 0)
        close(connection);
}

static const char *set_up(void)
{
    const char *problem;
    if ((problem = system_enter_root()) || (problem = system_populate()) ||
        (problem = clone_init()))
        return problem;
    modprobe_register();
    if (!identity_init())
        return "cannot set the host name";
    conventions_apply();
    if (!server_init(&services) || !cgroup_confine())
        return "cannot set up cgroups; the kernel needs the memory and pids controllers";
    return NULL;
}

/* Tells the host that the guest is ready, or why it is not, and waits for it to hang up. */
static bool greet(const char *problem, int error_number)
{
    struct sockaddr_vm address = {AF_VSOCK, .svm_port = AGENT_PORT, .svm_cid = VMADDR_CID_HOST};
    struct timeval patience = {.tv_sec = CONNECT_TIMEOUT_S};
    struct channel host = {socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0), AGENT_DATA_MAX};
    if (setsockopt(host.fd, AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT, &patience, sizeof(patience)) ||
        connect(host.fd, (struct sockaddr *)&address, sizeof(address)))
        return false;

    char text[256];
    if (problem) {
        snprintf(text, sizeof(text), "%s (%s)", problem, strerror(error_number));
        channel_queue_failure(&host, error_number, text);
    } else {
        channel_queue(&host, AGENT_HELLO, &(uint32_t){AGENT_VERSION}, sizeof(uint32_t));
    }
    struct channel_frame frame;
    if (channel_await(&host, &frame, -1) == CHANNEL_FRAME)
        clone_take_seed(&frame);
    channel_close(&host);
    return true;
}

static _Noreturn void serve(int listener)
{
    struct pollfd listeners[] = {{listener, POLLIN, 0}, {loopback_listen(), POLLIN, 0}};
    for (uint64_t next_look = 0;;) {
        server_turn(listeners, sizeof(listeners) / sizeof(*listeners), next_look);
        bool has_request = listeners[0].revents;
        if (listeners[1].revents)
            loopback_accept(listeners[1].fd);
        if (has_request || clock_now() >= next_look) {
            clone_follow_clock();
            next_look = clock_deadline(WALL_CLOCK_PERIOD_MS);
        }
        if (has_request)
            accept_host(listener);
    }
}

int main(int count, char **arguments)
{
    if (getpid() != 1 && count > 1 && strcmp(basename(arguments[0]), "modprobe") == 0)
        return modprobe_main(count, arguments);
    if (getpid() != 1) {
        fputs("jiffy-agent: runs only as PID 1 of a guest\n", stderr);
        return EXIT_FAILURE;
    }
    modules_load();
    modprobe_keep();
    int listener = listener_open(AGENT_PORT, SOCK_NONBLOCK);
    const char *problem = listener < 0 ? NULL : set_up();
    if (listener < 0 || !greet(problem, errno)) {
        perror("jiffy-agent: cannot reach the host; the kernel needs virtio-mmio and vsock");
        return EXIT_FAILURE;
    }
    if (problem)
        return EXIT_FAILURE;
    fragments_plug(); /* keeps the image's cached files apart from the kernel's data */
    serve(listener);
}
