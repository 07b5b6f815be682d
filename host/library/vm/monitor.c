/* One monitor process. Reads guest-controlled reports, if it has been taken over. */
#include "host/library/vm/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/library/jail/jailed.h"
#include "host/library/system/host.h"
#include "host/library/vm/ending.h"

#define DEFAULT_MEMORY_SIZE (512ULL << 20)
#define ALL_LAYERS (2 * JIFFY_LAYER_SECCOMP - 1)

/* The last two are how the monitor learns of a panic, and tells it from a reboot. */
#define BASE_CMDLINE "console=ttyS0 pci=off panic=-1 reboot=kbd,panic_warm"

_Static_assert(CONTROL_FILE_COUNT <= IO_DESCRIPTORS_MAX, "one message takes every file");

bool monitor_plan_init(struct monitor_plan *plan, uint32_t cpus, uint64_t memory_size,
                       uint32_t unsafe_without, jiffy_error *error)
{
    *plan = (struct monitor_plan){
        .start = {CONTROL_VERSION, .unsafe_without = unsafe_without, .cpu_count = cpus ? cpus : 1,
                  .memory_size = memory_size ? memory_size : DEFAULT_MEMORY_SIZE},
        .subject = "",
        .patience_ms = MONITOR_PATIENCE_MS,
    };
    for (size_t i = 0; i < CONTROL_FILE_COUNT; i++)
        plan->files[i] = -1;
    uint64_t size = plan->start.memory_size;
    if (cpus > CONTROL_CPUS_MAX)
        return error_set(error, JIFFY_ERROR_INVALID, "%u vCPUs are too many; choose from 1 to %d",
                         cpus, CONTROL_CPUS_MAX);
    if (size < CONTROL_MEMORY_MIN || size > CONTROL_MEMORY_MAX || size % CONTROL_MEMORY_STEP != 0)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "a guest cannot have %llu bytes of memory; choose whole MiB from %lluM to "
                         "%lluG",
                         (unsigned long long)size, CONTROL_MEMORY_MIN >> 20,
                         CONTROL_MEMORY_MAX >> 30);
    return (unsafe_without & ~ALL_LAYERS) == 0 ||
           error_set(error, JIFFY_ERROR_INVALID, "unsafe_without takes only JIFFY_LAYER_ flags");
}

bool monitor_plan_cmdline(struct monitor_plan *plan, const char *parameters, jiffy_error *error)
{
    size_t room = sizeof(plan->start.cmdline);
    return (size_t)snprintf(plan->start.cmdline, room, BASE_CMDLINE " %s", parameters) < room ||
           error_set(error, JIFFY_ERROR_INVALID,
                     "the kernel's command line is too long; keep it to %zu bytes",
                     room - sizeof(BASE_CMDLINE " "));
}

/* Returns the signal that ended it, or 0. `link_loss` may be NULL. */
static int reap(struct monitor *monitor, jiffy_error *link_loss)
{
    int signal = jailed_reap(&monitor->process);
    network_stop(&monitor->network, link_loss);
    cgroup_remove(&monitor->cgroup);
    monitor->ended = true;
    return signal;
}

/* With the lock. True for an answer; anything else is the end of the monitor. */
static bool receive_report(struct monitor *monitor, uint64_t deadline, const char *silence)
{
    const size_t fixed = offsetof(struct control_report, text);
    struct control_report report;
    ssize_t size = io_receive_message(monitor->control, &report, sizeof(report), NULL, 0, deadline);
    if (size >= (ssize_t)fixed) {
        memcpy(&monitor->report, &report, (size_t)size);
        monitor->text_size = (size_t)size - fixed;
        if (report.outcome == CONTROL_DONE)
            return true;
        /* Or a guest that has taken it over could have us advise doing without a layer. */
        if (report.outcome == CONTROL_NO_JAIL && monitor->has_run)
            monitor->report.outcome = CONTROL_FAILED;
    }

    int error_number = errno;
    bool over_limit = cgroup_ran_out_of_memory(&monitor->cgroup);
    jiffy_error link_loss;
    int signal = reap(monitor, &link_loss);
    errno = error_number;
    if (monitor->stop_reason)
        error_copy(&monitor->why_ended, monitor->stop_reason);
    else if (over_limit)
        error_set(&monitor->why_ended, JIFFY_ERROR_LIMIT,
                  "the VM went over its limit on the host's memory; raise --limit-memory");
    else if (size >= (ssize_t)fixed && report.outcome == CONTROL_LINK_LOST)
        error_copy(&monitor->why_ended, &link_loss);
    else if (size >= (ssize_t)fixed)
        ending_explain(&monitor->report, monitor->text_size, monitor->subject, &monitor->why_ended);
    else if (size < 0 && errno != ETIMEDOUT)
        error_system(&monitor->why_ended, "cannot hear the monitor, so it was ended");
    else if (size < 0 && silence)
        error_set(&monitor->why_ended, JIFFY_ERROR_GUEST, "%s", silence);
    else if (size < 0)
        error_set(&monitor->why_ended, JIFFY_ERROR_MONITOR,
                  "the monitor did not answer in time and was ended; check the host's load");
    else
        ending_explain_signal(signal, &monitor->why_ended);
    return false;
}

/* With the lock. */
static bool send_message(struct monitor *monitor, const void *message, size_t size, const int *fds,
                         size_t fd_count, jiffy_error *error)
{
    uint64_t deadline = clock_deadline(MONITOR_PATIENCE_MS);
    if (!monitor->ended &&
        io_send_message(monitor->control, message, size, fds, fd_count, deadline))
        return true;
    if (!monitor->ended && errno != EPIPE && errno != ECONNRESET && errno != ETIMEDOUT)
        return error_system(error, "cannot reach the monitor");
    if (!monitor->ended && receive_report(monitor, deadline, NULL)) {
        reap(monitor, NULL); /* an answer to nothing */
        ending_explain_signal(0, &monitor->why_ended);
    }
    return error_copy(error, &monitor->why_ended);
}

static bool spawn(struct monitor *monitor, struct monitor_plan *plan, jiffy_error *error)
{
    struct control_start *start = &plan->start;
    int fds[CONTROL_FILE_COUNT];
    size_t count = 0;
    for (unsigned i = 0; i < CONTROL_FILE_COUNT; i++) {
        if (plan->files[i] >= 0) {
            fds[count++] = plan->files[i];
            start->files |= 1u << i;
        }
    }
    bool jailed = jailed_start("jiffy-vmm", monitor->cgroup.folder, start->unsafe_without,
                               &monitor->process, &monitor->control, &start->uid, error);
    monitor->ended = monitor->process.pidfd < 0;
    return jailed && send_message(monitor, start, sizeof(*start), fds, count, error);
}

bool monitor_start(struct monitor *monitor, struct monitor_plan *plan, jiffy_error *error)
{
    *monitor = (struct monitor){
        PTHREAD_MUTEX_INITIALIZER, -1, {.pidfd = -1}, .spawned_us = clock_now(), .ended = true};
    snprintf(monitor->subject, sizeof(monitor->subject), "%s", plan->subject);
    network_init(&monitor->network);
    if (!cgroup_make(&monitor->cgroup, &plan->limits, error))
        return false;

    /* The helpers get ready while the machine is being built. */
    struct network_request request = {plan->network, plan->id, plan->start.unsafe_without,
                                      monitor->cgroup.folder};
    int *link = &plan->files[CONTROL_FILE_LINK];
    bool spawned =
        (!plan->network || (*link = network_start(&monitor->network, &request, error)) >= 0) &&
        spawn(monitor, plan, error);
    io_close(link);
    return spawned && network_await(&monitor->network, plan->patience_ms, error);
}

/* With the lock. Returns our end of the socket that goes with the request. */
static int send_socket(struct monitor *monitor, struct control_request request, jiffy_error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_system(error, "cannot make a socket");
        return -1;
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    if (!send_message(monitor, &request, sizeof(request), &ends[1], 1, error))
        io_close(&ends[0]);
    close(ends[1]);
    return ends[0];
}

int monitor_connect(struct monitor *monitor, enum control_request_type type, uint32_t port,
                    jiffy_error *error)
{
    pthread_mutex_lock(&monitor->lock);
    int fd = send_socket(monitor, (struct control_request){type, port}, error);
    pthread_mutex_unlock(&monitor->lock);
    return fd;
}

/* With the lock. */
static bool ask(struct monitor *monitor, struct control_request *request, uint64_t patience_ms,
                jiffy_error *error)
{
    bool gated = request->type == CONTROL_RESUME && (request->argument & CONTROL_RESUME_GATED);
    const char *silence = "the guest did not acknowledge its reseed in time, so nothing was run; "
                          "on a slow host, raise --start-timeout";
    return send_message(monitor, request, sizeof(*request), NULL, 0, error) &&
           (receive_report(monitor, clock_limit(patience_ms), gated ? silence : NULL) ||
            error_copy(error, &monitor->why_ended));
}

bool monitor_ask(struct monitor *monitor, enum control_request_type type, uint32_t argument,
                 uint64_t patience_ms, struct control_status *status, jiffy_error *error)
{
    struct control_request request = {type, argument};
    if (type == CONTROL_RESUME && (!host_random(request.seed, sizeof(request.seed), error) ||
                                   !host_random(request.vmgenid, sizeof(request.vmgenid), error)))
        return false;
    pthread_mutex_lock(&monitor->lock);
    bool answered = ask(monitor, &request, patience_ms, error);
    monitor->has_run |= type == CONTROL_RESUME;
    if (status)
        *status = monitor->report.status;
    pthread_mutex_unlock(&monitor->lock);
    explicit_bzero(&request, sizeof(request));
    return answered;
}

bool monitor_stream(struct monitor *monitor, enum control_request_type type,
                    bool (*receive)(void *context, int stream, jiffy_error *error), void *context,
                    jiffy_error *error)
{
    pthread_mutex_lock(&monitor->lock);
    int stream = send_socket(monitor, (struct control_request){type}, error);
    bool done = stream >= 0 && receive(context, stream, error);
    if (stream >= 0) {
        close(stream); /* which also ends a save that we gave up on */
        if (!receive_report(monitor, clock_deadline(MONITOR_PATIENCE_MS), NULL)) {
            done = error_copy(error, &monitor->why_ended);
        } else if ((errno = monitor->report.error_number) && errno != EPIPE &&
                   errno != ECONNRESET) {
            done = error_system(error, "the monitor cannot read what it is to save");
        }
    }
    pthread_mutex_unlock(&monitor->lock);
    return done;
}

bool monitor_await_report(struct monitor *monitor, jiffy_error *error)
{
    pthread_mutex_lock(&monitor->lock);
    bool done = receive_report(monitor, clock_deadline(MONITOR_PATIENCE_MS), NULL) ||
                error_copy(error, &monitor->why_ended);
    pthread_mutex_unlock(&monitor->lock);
    return done;
}

bool monitor_explain(struct monitor *monitor, const char *what, jiffy_error *error)
{
    pthread_mutex_lock(&monitor->lock);
    if (ask(monitor, &(struct control_request){CONTROL_STATUS}, MONITOR_PATIENCE_MS, error))
        ending_with_console(what, monitor->report.text, monitor->text_size, error);
    pthread_mutex_unlock(&monitor->lock);
    return false;
}

size_t monitor_console(struct monitor *monitor, char text[CONTROL_TEXT_SIZE])
{
    pthread_mutex_lock(&monitor->lock);
    size_t size = monitor->report.outcome <= CONTROL_TRIPLE_FAULT ? monitor->text_size : 0;
    memcpy(text, monitor->report.text, size);
    pthread_mutex_unlock(&monitor->lock);
    return size;
}

void monitor_kill(struct monitor *monitor, const jiffy_error *reason)
{
    monitor->stop_reason = reason;
    jailed_kill(&monitor->process);
}

void monitor_stop(struct monitor *monitor, const jiffy_error *reason)
{
    if (monitor->ended)
        return;
    monitor_kill(monitor,
                 reason); /* first, to free a thread that waits for an answer with the lock */
    pthread_mutex_lock(&monitor->lock);
    if (!monitor->ended) {
        reap(monitor, NULL);
        monitor->why_ended = *reason;
    }
    pthread_mutex_unlock(&monitor->lock);
}

void monitor_release(struct monitor *monitor)
{
    if (!monitor->ended)
        reap(monitor, NULL);
    network_release(&monitor->network);
    cgroup_remove(&monitor->cgroup);
    io_close(&monitor->control);
    io_close(&monitor->process.pidfd);
    pthread_mutex_destroy(&monitor->lock);
}
