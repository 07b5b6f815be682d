/* The life of an emulated host: resumes or boots it, sets it up, and waits for its last writes. */
#include "host/emulate/host.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/error.h"
#include "common/terminal.h"
#include "host/emulate/forwarder.h"
#include "host/emulate/qmp.h"
#include "host/emulate/saved.h"
#include "host/library/system/thread.h"

/* Far more than the busiest machine takes. */
#define STEP_TIMEOUT_MS 180000

static bool report_failure(const struct channel_frame *frame, jiffy_error *error)
{
    if (frame->type != AGENT_FAILURE || frame->size < sizeof(uint32_t))
        return error_set(error, JIFFY_ERROR_HOST,
                         "the emulated host belongs to another build; install Jiffy again");
    return error_set(error, JIFFY_ERROR_HOST, "emulated host: %.*s",
                     (int)(frame->size - sizeof(uint32_t)), frame->payload + sizeof(uint32_t));
}

static bool expect(struct host *host, uint32_t type, jiffy_error *error)
{
    struct channel_frame frame;
    enum channel_status status = channel_await(&host->control, &frame, STEP_TIMEOUT_MS);
    if (status == CHANNEL_WAIT)
        return error_set(error, JIFFY_ERROR_HOST,
                         "the emulated host did not start in %d s; try again on a quieter machine",
                         STEP_TIMEOUT_MS / 1000);
    if (status != CHANNEL_FRAME)
        return qemu_explain(&host->qemu, error);
    return frame.type == type || report_failure(&frame, error);
}

static bool launch(struct host *host, const struct qemu_plan *plan, const struct disks *disks,
                   int saved, jiffy_error *error)
{
    if (!qemu_start(&host->qemu, plan, disks, saved, error))
        return false;
    host->control = (struct channel){.fd = host->qemu.control, .payload_max = AGENT_DATA_MAX};
    fcntl(host->control.fd, F_SETFL, O_NONBLOCK);
    return true;
}

static bool resume(struct host *host, const struct qemu_plan *plan, const struct disks *disks)
{
    int saved = saved_open(plan->key);
    if (saved < 0)
        return false;
    bool launched = launch(host, plan, disks, saved, NULL);
    close(saved);
    if (!launched)
        return false;
    int monitor = host->qemu.monitor;
    if (qmp_greet(monitor) && qmp_await_loaded(monitor) && qmp_resume(monitor))
        return true;
    qemu_close(&host->qemu);
    saved_remove(plan->key);
    return false;
}

static bool boot(struct host *host, const struct qemu_plan *plan, const struct disks *disks,
                 jiffy_error *error)
{
    if (!plan->options->quiet)
        fputs("jiffy: booting the emulated host\n", stderr);
    if (!launch(host, plan, disks, -1, error) || !expect(host, CONTROL_BOOTED, error))
        return false;
    int monitor = host->qemu.monitor;
    if (!qmp_greet(monitor))
        return qemu_explain(&host->qemu, error);
    int saved = saved_create();
    if (saved < 0)
        return true;
    if (qmp_save(monitor, saved))
        saved_publish(saved, plan->key);
    close(saved);
    return qmp_resume(monitor) || qemu_explain(&host->qemu, error);
}

static bool describe_caller(struct control_setup *setup, jiffy_error *error)
{
    int group_count = getgroups(CONTROL_GROUPS_MAX, setup->groups);
    if (group_count < 0)
        return error_set(error, JIFFY_ERROR_HOST,
                         "you are in more than %d groups; drop some with setpriv --groups",
                         CONTROL_GROUPS_MAX);
    setup->group_count = (uint32_t)group_count;
    setup->uid = geteuid();
    setup->gid = getegid();
    setup->umask = umask(0);
    umask(setup->umask);
    return true;
}

/* Sandboxes on the emulated host would take these for addresses of others. */
static bool describe_network(struct control_setup *setup, jiffy_error *error)
{
    struct ifaddrs *list;
    if (getifaddrs(&list) < 0)
        return error_system(error, "cannot list this machine's addresses");
    uint32_t count = 0;
    for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
        const struct sockaddr_in *own = (const struct sockaddr_in *)entry->ifa_addr;
        if (own && own->sin_family == AF_INET && count++ < NET_OWN_ADDRESSES_MAX)
            setup->addresses[setup->address_count++] = ntohl(own->sin_addr.s_addr);
    }
    freeifaddrs(list);
    setup->online = true;
    return count <= NET_OWN_ADDRESSES_MAX ||
           error_set(error, JIFFY_ERROR_HOST,
                     "this machine has more than %d addresses to keep closed; use --offline",
                     NET_OWN_ADDRESSES_MAX);
}

static bool send_setup(struct host *host, const struct options *options, const struct disks *disks,
                       bool separate_errors, jiffy_error *error)
{
    struct control_setup setup = {.separate_errors = separate_errors,
                                  .kept_count = options->kept_count};
    struct stat state;
    struct timespec now;
    if (!describe_caller(&setup, error) || (!options->offline && !describe_network(&setup, error)))
        return false;
    if (getrandom(setup.seed, sizeof(setup.seed), 0) < 0 || fstat(disks->state, &state) < 0 ||
        gethostname(setup.host_name, sizeof(setup.host_name)) < 0 ||
        clock_gettime(CLOCK_REALTIME, &now) < 0)
        return error_system(error, "cannot describe this machine to the emulated host");
    setup.state_allocated = (uint64_t)state.st_blocks * S_BLKSIZE;
    setup.seconds = now.tv_sec;
    setup.nanoseconds = now.tv_nsec;

    struct buffer payload = {0};
    bool queued = buffer_append(&payload, &setup, sizeof(setup)) &&
                  buffer_append_string(&payload, options->folder);
    for (unsigned i = 0; queued && i < options->kept_count; i++)
        queued = buffer_append_string(&payload, options->kept[i]);
    queued = queued && channel_queue(&host->control, CONTROL_SETUP, buffer_front(&payload),
                                     buffer_size(&payload));
    buffer_free(&payload);
    return queued || error_memory(error);
}

static void *listen_to_init(void *context)
{
    struct host *host = context;
    struct channel_frame frame;
    while (channel_await(&host->control, &frame, -1) == CHANNEL_FRAME) {
        if (frame.type != AGENT_ERRORS) {
            host->finished =
                frame.type == CONTROL_FINISHED || report_failure(&frame, &host->failure);
            break;
        }
        for (long done = 0, count = 0; done < frame.size && count >= 0; done += count)
            count =
                terminal_write(STDERR_FILENO, frame.payload + done, (size_t)(frame.size - done));
    }
    return NULL;
}

bool host_start(struct host *host, const struct options *options, bool separate_errors,
                jiffy_error *error)
{
    struct qemu_plan plan;
    struct disks disks;
    *host = (struct host){0};
    if (!qemu_plan(&plan, options, error) || !disks_open(&disks, options->fresh, error) ||
        !(resume(host, &plan, &disks) || boot(host, &plan, &disks, error)) ||
        !send_setup(host, options, &disks, separate_errors, error))
        return false;
    if (expect(host, CONTROL_READY, error))
        return (options->offline || forwarder_start(&host->qemu, error)) &&
               thread_launch(&host->listener, listen_to_init, host, error);
    saved_remove(plan.key); /* in case it is to blame */
    return false;
}

bool host_finish(struct host *host, jiffy_error *error)
{
    pthread_join(host->listener, NULL);
    if (host->failure.code != JIFFY_OK)
        return error_copy(error, &host->failure);
    return host->finished || qemu_explain(&host->qemu, error);
}
