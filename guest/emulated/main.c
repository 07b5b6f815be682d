/* PID 1 of the emulated host: sets it up for one call, serves the command and shuts it down. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/emulated/launcher.h"
#include "guest/emulated/mounts.h"
#include "guest/sessions/server.h"
#include "guest/system/entropy.h"
#include "guest/system/interface.h"
#include "guest/system/modules.h"

#define PORT_PREFIX "/dev/vport0p"
#define PORT_TIMEOUT_MS 60000
#define PORT_RETRY_US 2000

static struct channel control = {.payload_max = AGENT_REQUEST_MAX};
static struct call call = {.errors = -1};

/* A port appears, and is then connected, some time after its driver has started. */
static int open_port(const char *path)
{
    int fd = -1;
    for (uint64_t end = clock_deadline(PORT_TIMEOUT_MS); clock_now() < end; usleep(PORT_RETRY_US)) {
        if (fd < 0)
            fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
        struct pollfd watch = {fd, POLLOUT, 0};
        if (poll(&watch, 1, 0) > 0 && watch.revents == POLLOUT)
            return fd;
    }
    return -1;
}

static void flush_control(void)
{
    while (channel_flush(&control) && buffer_size(&control.outgoing) > 0)
        poll(&(struct pollfd){control.fd, POLLOUT, 0}, 1, -1);
}

static void tell(uint32_t type, const void *payload, size_t size)
{
    channel_queue(&control, type, payload, size);
    flush_control();
}

static bool take_path(char path[PATH_MAX], const char **cursor, const char *end)
{
    size_t left = (size_t)(end - *cursor), length = strnlen(*cursor, left);
    if (length == left || length >= PATH_MAX)
        return false;
    memcpy(path, *cursor, length + 1);
    *cursor += length + 1;
    return true;
}

static bool receive_call(void)
{
    struct channel_frame frame;
    errno = EPROTO;
    if (channel_await(&control, &frame, -1) != CHANNEL_FRAME || frame.type != CONTROL_SETUP ||
        frame.size < sizeof(call.setup))
        return false;
    memcpy(&call.setup, frame.payload, sizeof(call.setup));
    const char *cursor = frame.payload + sizeof(call.setup), *end = frame.payload + frame.size;
    bool whole = call.setup.kept_count <= CONTROL_KEPT_MAX && take_path(call.folder, &cursor, end);
    for (unsigned i = 0; whole && i < call.setup.kept_count; i++)
        whole = take_path(call.kept[i], &cursor, end);
    return whole;
}

static bool write_file(const char *path, const void *data, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0)
        return false;
    bool written = write(fd, data, size) == (ssize_t)size;
    close(fd);
    return written;
}

static bool go_online(const struct control_setup *setup)
{
    static const char forwarder[] = PORT_PREFIX CONTROL_FORWARDER_PORT;
    return write_file(EMULATED_ADDRESSES_FILE, setup->addresses,
                      setup->address_count * sizeof(*setup->addresses)) &&
           chown(forwarder, setup->uid, setup->gid) == 0 &&
           symlink(forwarder, EMULATED_FORWARDER) == 0 &&
           interface_configure(EMULATED_ADDRESS, EMULATED_NETMASK, EMULATED_RESOLVER) &&
           interface_raise(EMULATED_GATEWAY);
}

static const char *set_up(void)
{
    static const struct request_services no_services;
    const struct control_setup *setup = &call.setup;
    if (!receive_call())
        return "cannot read the request; install Jiffy again";
    /* Every call resumes the same saved machine, with its clock and its random numbers. */
    if (clock_settime(CLOCK_REALTIME, &(struct timespec){setup->seconds, setup->nanoseconds}) < 0 ||
        !entropy_init() || !entropy_reseed(setup->seed))
        return "cannot set the clock and the random seed";
    const char *problem = mounts_enter(&call);
    if (problem)
        return problem;

    if (chmod("/dev/kvm", 0666) < 0 || chown("/dev/userfaultfd", setup->uid, setup->gid) < 0)
        return "KVM did not start; use QEMU 7.2 or later";
    /* The real host's modules belong to another kernel, and looking for one is slow. */
    if (!write_file("/proc/sys/kernel/modprobe", "\n", 1) ||
        sethostname(setup->host_name, strlen(setup->host_name)) < 0 || !server_init(&no_services))
        return "cannot configure the kernel";
    if (setup->online && !go_online(setup))
        return "cannot set up the network; use --offline";

    int errors[2] = {-1, -1};
    if (setup->separate_errors && pipe2(errors, O_NONBLOCK | O_CLOEXEC) < 0)
        return "cannot make a pipe for standard error";
    call.errors = errors[0];
    return write_file(CALL_FILE, &call, sizeof(call)) ? NULL : "cannot write to the scratch disk";
}

static bool forward_errors(void)
{
    static char data[AGENT_DATA_MAX];
    ssize_t count = read(call.errors, data, sizeof(data));
    if (count > 0)
        tell(AGENT_ERRORS, data, (size_t)count);
    return count > 0;
}

static const char *serve(int session)
{
    /* Switching tasks is dear under emulation, so a command fills its pipe before init reads. */
    sched_setscheduler(0, SCHED_BATCH | SCHED_RESET_ON_FORK, &(struct sched_param){0});
    tell(CONTROL_READY, NULL, 0);
    server_add(
        fcntl(session, F_DUPFD_CLOEXEC, 0)); /* the port stays open until its last bytes are out */
    for (struct pollfd errors = {call.errors, POLLIN, 0}; server_has_connections();) {
        server_turn(&errors, 1, CLOCK_NEVER);
        if (errors.revents)
            forward_errors();
    }

    kill(-1, SIGKILL);
    while (wait(NULL) > 0)
        continue;
    while (forward_errors())
        continue;
    return mounts_leave(&call);
}

int main(int count, char **arguments)
{
    if (getpid() != 1)
        return count > 1 ? launcher_run(arguments + 1) : EXIT_FAILURE;

    modules_load();
    int session;
    if (mount("devtmpfs", "/dev", "devtmpfs", 0, NULL) < 0 ||
        (control.fd = open_port(PORT_PREFIX CONTROL_PORT)) < 0 ||
        close(open_port(PORT_PREFIX CONTROL_FORWARDER_PORT)) < 0 ||
        (session = open_port(PORT_PREFIX CONTROL_SESSION_PORT)) < 0) {
        perror("cannot open the serial ports");
        return EXIT_FAILURE;
    }
    tell(CONTROL_BOOTED, NULL, 0);

    const char *problem;
    if ((problem = set_up()) || (problem = serve(session))) {
        char text[PATH_MAX + 256];
        snprintf(text, sizeof(text), "%s (%m)", problem);
        channel_queue_failure(&control, errno, text);
        flush_control();
    } else {
        tell(CONTROL_FINISHED, NULL, 0);
    }
    for (;;)
        pause(); /* jiffy-emulate ends QEMU once it has read everything */
}
