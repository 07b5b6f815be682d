/* One monitor process: its start, its requests and its end. */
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
#include "host/library/acpi/acpi.h"
#include "host/library/jail/walls.h"
#include "host/library/store/stored.h"
#include "host/library/system/cancel.h"
#include "host/library/system/host.h"
#include "host/library/vm/ending.h"

#define DEFAULT_MEMORY_SIZE (512ULL << 20)

/* The last two are how the monitor learns of a panic, and tells it from a reboot. */
#define BASE_CMDLINE "console=ttyS0 pci=off panic=-1 reboot=kbd,panic_warm"

_Static_assert(CONTROL_FILE_COUNT <= JAILED_FILES_MAX, "one message takes every file");

static const struct jailed_program program = {"jiffy-vmm", JIFFY_ERROR_MONITOR};

bool monitor_plan_init(struct monitor_plan *plan, uint32_t cpus, uint64_t memory_size,
                       uint32_t unsafe_without, jiffy_error *error)
{
    *plan = (struct monitor_plan){
        .start = {.cpu_count = cpus ? cpus : 1,
                  .memory_size = memory_size ? memory_size : DEFAULT_MEMORY_SIZE},
        .unsafe_without = unsafe_without,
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
    return walls_check(unsafe_without, error);
}

void monitor_plan_lend(struct monitor_plan *plan, const jiffy_snapshot *snapshot)
{
    const struct snapshot *contents = &snapshot->contents;
    plan->files[CONTROL_FILE_MANIFEST] = snapshot->manifest;
    memcpy(&plan->files[CONTROL_FILE_LAYERS], contents->layers, sizeof(contents->layers));
}

bool monitor_plan_cmdline(struct monitor_plan *plan, const char *parameters, jiffy_error *error)
{
    size_t room = sizeof(plan->start.cmdline);
    return (size_t)snprintf(plan->start.cmdline, room, BASE_CMDLINE " %s", parameters) < room ||
           error_set(error, JIFFY_ERROR_INVALID,
                     "the kernel's command line is too long; keep it to %zu bytes",
                     room - sizeof(BASE_CMDLINE " "));
}

/* With the lock. Returns the signal that ended it, or 0. `link_loss` may be NULL. */
static int reap(struct monitor *monitor, jiffy_error *link_loss)
{
    roster_leave(&monitor->place);
    int signal = child_reap(&monitor->jailed.process);
    network_stop(&monitor->network, link_loss);
    servers_stop(monitor->servers, SHARE_SLOTS, NULL);
    cgroup_remove(&monitor->cgroup);
    monitor->ended = true;
    return signal;
}

static void add_loss_to_reason(struct monitor *monitor)
{
    jiffy_error *why = &monitor->why_ended;
    int error_number = why->error_number;
    if (*monitor->at_stake)
        error_set(why, why->code, "%.600s; %s", why->message, monitor->at_stake);
    error_blame(why, error_number);
}

enum hearing {
    HEARD_REPORT,
    HEARD_NOTHING, /* the socket has closed */
    HEARD_FAILURE, /* `why_ended` says what */
};

static enum hearing hear(struct monitor *monitor, uint64_t deadline, const char *silence)
{
    struct control_report message;
    jiffy_error *why = &monitor->why_ended;
    if (!jailed_await(&monitor->jailed, deadline, why))
        return HEARD_FAILURE;
    /* Until it has run, nobody else has it, so a cancellation may end it. */
    if (!monitor->has_run && !cancel_await(monitor->jailed.socket, deadline, why))
        return HEARD_FAILURE;
    ssize_t size =
        io_receive_message(monitor->jailed.socket, &message, sizeof(message), NULL, 0, deadline);
    if (size >= 0)
        return report_parse(&monitor->report, &message, (size_t)size) ? HEARD_REPORT
                                                                      : HEARD_NOTHING;
    if (errno != ETIMEDOUT)
        error_system(why, "cannot hear the monitor, so it was ended");
    else if (silence)
        error_set(why, JIFFY_ERROR_GUEST, "%s", silence);
    else
        error_set(why, JIFFY_ERROR_MONITOR,
                  "the monitor did not answer in time and was ended; check the host's load");
    return HEARD_FAILURE;
}

/* With the lock. True for an answer; anything else is the end of the monitor. */
static bool receive_report(struct monitor *monitor, uint64_t deadline, const char *silence)
{
    enum hearing heard = hear(monitor, deadline, silence);
    uint32_t outcome = monitor->report.fields.outcome;
    if (heard == HEARD_REPORT && outcome == CONTROL_DONE)
        return true;

    bool over_limit = cgroup_ran_out_of_memory(&monitor->cgroup);
    jiffy_error link_loss, folder_loss, *why = &monitor->why_ended;
    bool has_lost_folder = servers_stop(monitor->servers, SHARE_SLOTS, &folder_loss);
    int signal = reap(monitor, &link_loss);
    if (monitor->stop_reason)
        error_copy(why, monitor->stop_reason);
    else if (over_limit)
        error_set(why, JIFFY_ERROR_LIMIT,
                  "the VM went over its limit on the host's memory; raise --limit-memory");
    else if (has_lost_folder)
        error_copy(why, &folder_loss);
    else if (heard == HEARD_REPORT && outcome == CONTROL_LINK_LOST)
        error_copy(why, &link_loss);
    else if (heard == HEARD_REPORT)
        ending_explain(&monitor->report, monitor->subject, why);
    else if (heard == HEARD_NOTHING)
        ending_explain_signal(signal, why);
    add_loss_to_reason(monitor);
    return false;
}

/* With the lock, once the monitor has closed its socket or has stopped reading it. */
static bool explain_absence(struct monitor *monitor, uint64_t deadline, jiffy_error *error)
{
    if (!monitor->ended && receive_report(monitor, deadline, NULL)) {
        reap(monitor, NULL); /* an answer to nothing */
        ending_explain_signal(0, &monitor->why_ended);
        add_loss_to_reason(monitor);
    }
    return error_copy(error, &monitor->why_ended);
}

/* With the lock. `socket` goes with the request, unless it is -1. */
static bool send_request(struct monitor *monitor, const struct control_request *request, int socket,
                         jiffy_error *error)
{
    uint64_t deadline = clock_deadline(MONITOR_PATIENCE_MS);
    if (!monitor->ended && io_send_message(monitor->jailed.socket, request, sizeof(*request),
                                           &socket, socket >= 0, deadline))
        return true;
    if (!monitor->ended && errno != EPIPE && errno != ECONNRESET && errno != ETIMEDOUT)
        return error_system(error, "cannot reach the monitor");
    return explain_absence(monitor, deadline, error);
}

static bool spawn(struct monitor *monitor, const struct monitor_plan *plan, jiffy_error *error)
{
    struct jailed_plan order = {
        .program = &program,
        .start = &plan->start,
        .start_size = sizeof(plan->start),
        .files = plan->files,
        .file_count = CONTROL_FILE_COUNT,
        .cgroup = &monitor->cgroup.folder,
        .without = plan->unsafe_without,
        .namespaces = plan->supplies ? &plan->supplies->namespaces : NULL,
    };
    bool started = jailed_start(&monitor->jailed, &order, error);
    monitor->ended = monitor->jailed.process.pidfd < 0;
    return started;
}

static void enrol(struct monitor *monitor, const struct monitor_plan *plan)
{
    struct roster_entry *entry = &monitor->place.entry;
    entry->kind = plan->kind;
    entry->monitor_pid = monitor->jailed.process.pid;
    entry->journal_fd = monitor->network.journal;
    entry->cpus = plan->start.cpu_count;
    entry->memory_size = plan->start.memory_size;
    strncpy(entry->id, plan->id ? plan->id : "", sizeof(entry->id) - 1);
    strncpy(entry->snapshot, plan->snapshot ? plan->snapshot : "", sizeof(entry->snapshot) - 1);
    int disk = plan->files[CONTROL_FILE_DISK];
    bool is_overlay = plan->files[CONTROL_FILE_MANIFEST] >= 0;
    roster_join(&monitor->place, is_overlay ? fcntl(disk, F_DUPFD_CLOEXEC, 0) : -1);
}

bool monitor_start(struct monitor *monitor, struct monitor_plan *plan, jiffy_error *error)
{
    *monitor = (struct monitor){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .jailed = JAILED_NONE,
        .spawned_us = clock_now(),
        .reaper = plan->supplies ? &plan->supplies->reaper : NULL,
        .ended = true,
    };
    snprintf(monitor->subject, sizeof(monitor->subject), "%s", plan->subject);
    network_init(&monitor->network);
    roster_init(&monitor->place);
    if (!cgroup_make(&monitor->cgroup, &plan->limits, error) ||
        !host_random(monitor->keys, sizeof(monitor->keys), error))
        return false;
    memcpy(plan->start.keys, monitor->keys, sizeof(monitor->keys));
    if (plan->files[CONTROL_FILE_KERNEL] >= 0)
        acpi_describe(&plan->start);

    /* The helpers get ready while the machine is being built. */
    struct network_request request = {plan->network,
                                      plan->id,
                                      plan->unsafe_without,
                                      monitor->cgroup.folder,
                                      plan->may_postpone_network,
                                      plan->secrets,
                                      plan->ports};
    int *link = &plan->files[CONTROL_FILE_LINK];
    bool spawned =
        (!plan->network || (*link = network_start(&monitor->network, &request, error)) >= 0) &&
        spawn(monitor, plan, error);
    io_close(link);
    if (spawned && plan->kind)
        enrol(monitor, plan);
    return spawned && network_await(&monitor->network, plan->patience_ms, error);
}

/* The first end is ours. */
static bool make_stream(int ends[2], jiffy_error *error)
{
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, "cannot make a socket");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    return true;
}

/* The request has no answer, so it needs no lock, which a fork may hold for long. */
static bool send_connection(struct monitor *monitor, struct control_request request, int socket,
                            jiffy_error *error)
{
    errno = EPIPE;
    if (!monitor->stop_reason &&
        io_send_message(monitor->jailed.socket, &request, sizeof(request), &socket, 1, 0))
        return true;
    if (errno == ETIMEDOUT)
        return error_set(error, JIFFY_ERROR_LIMIT,
                         "too many commands are waiting for this sandbox; let some of them end");
    if (errno != EPIPE && errno != ECONNRESET)
        return error_system(error, "cannot reach the monitor");

    /* It has gone, so whoever holds the lock is about to let go. */
    pthread_mutex_lock(&monitor->lock);
    explain_absence(monitor, 0, error);
    pthread_mutex_unlock(&monitor->lock);
    return false;
}

int monitor_connect(struct monitor *monitor, enum control_request_type type, uint32_t port,
                    jiffy_error *error)
{
    int ends[2];
    if (!make_stream(ends, error))
        return -1;
    if (!send_connection(monitor, (struct control_request){type, port}, ends[1], error))
        io_close(&ends[0]);
    close(ends[1]);
    return ends[0];
}

/* With the lock. */
static bool ask(struct monitor *monitor, struct control_request *request, uint64_t patience_ms,
                jiffy_error *error)
{
    bool gated = request->type == CONTROL_RESUME && (request->argument & CONTROL_RESUME_GATED);
    const char *silence = "the guest did not acknowledge its reseed in time, so nothing was run; "
                          "on a slow host, raise --start-timeout";
    uint64_t deadline = clock_limit(patience_ms);
    if (!send_request(monitor, request, -1, error))
        return false;
    return receive_report(monitor, deadline, gated ? silence : NULL) ||
           error_copy(error, &monitor->why_ended);
}

bool monitor_ask(struct monitor *monitor, enum control_request_type type, uint32_t argument,
                 uint64_t patience_ms, struct control_status *status, jiffy_error *error)
{
    struct control_request request = {type, argument};
    if (type == CONTROL_RESUME && (!host_random(request.seed, sizeof(request.seed), error) ||
                                   !host_random(request.vmgenid, sizeof(request.vmgenid), error)))
        return false;
    if (type == CONTROL_RESUME && (argument & (CONTROL_RESUME_SAVED | CONTROL_RESUME_RESET)))
        request.keys[CONTROL_KEY_LOG] = monitor->keys[CONTROL_KEY_LOG];
    if (type == CONTROL_RESUME && (argument & CONTROL_RESUME_RESET))
        request.keys[CONTROL_KEY_STATE] = monitor->keys[CONTROL_KEY_STATE];
    pthread_mutex_lock(&monitor->lock);
    bool answered = ask(monitor, &request, patience_ms, error);
    monitor->has_run |= type == CONTROL_RESUME;
    if (status)
        *status = monitor->report.fields.status;
    pthread_mutex_unlock(&monitor->lock);
    explicit_bzero(&request, sizeof(request));
    return answered;
}

bool monitor_stream(struct monitor *monitor, enum control_request_type type,
                    bool (*receive)(void *context, int stream, jiffy_error *error), void *context,
                    jiffy_error *error)
{
    int ends[2];
    if (!make_stream(ends, error))
        return false;
    pthread_mutex_lock(&monitor->lock);
    bool is_sent = send_request(monitor, &(struct control_request){type}, ends[1], error);
    close(ends[1]);
    bool done = is_sent && receive(context, ends[0], error);
    close(ends[0]); /* which also ends a save that we gave up on */
    if (is_sent) {
        if (!receive_report(monitor, clock_deadline(MONITOR_PATIENCE_MS), NULL)) {
            done = error_copy(error, &monitor->why_ended);
        } else if ((errno = monitor->report.fields.error_number) && errno != EPIPE &&
                   errno != ECONNRESET) {
            done = error_system(error, "the monitor cannot read what it is to save");
        }
    }
    pthread_mutex_unlock(&monitor->lock);
    return done;
}

bool monitor_renew_network(struct monitor *monitor, uint64_t patience_ms, jiffy_error *error)
{
    static const struct control_request replace = {CONTROL_LINK};
    int link = -1;
    pthread_mutex_lock(&monitor->lock);
    /* The answer to the pause shows that it has let go of the old link, which ends the helpers. */
    bool renewed =
        send_request(monitor, &replace, -1, error) &&
        ask(monitor, &(struct control_request){CONTROL_PAUSE}, MONITOR_PATIENCE_MS, error) &&
        (link = network_restart(&monitor->network, error)) >= 0 &&
        send_request(monitor, &replace, link, error);
    io_close(&link);
    renewed = renewed && network_await(&monitor->network, patience_ms, error);
    pthread_mutex_unlock(&monitor->lock);
    return renewed;
}

bool monitor_add_network(struct monitor *monitor, const struct network_request *request,
                         jiffy_error *error)
{
    struct network *network = &monitor->network;
    int link = -1;
    pthread_mutex_lock(&monitor->lock);
    bool is_added = (!monitor->ended || error_copy(error, &monitor->why_ended)) &&
                    (link = network_start(network, request, error)) >= 0 &&
                    network_await(network, JAILED_PATIENCE_MS, error) &&
                    send_request(monitor, &(struct control_request){CONTROL_LINK}, link, error);
    io_close(&link);
    if (!is_added) {
        network_release(network);
        network_init(network);
    }
    roster_set_journal(&monitor->place, network->journal);
    pthread_mutex_unlock(&monitor->lock);
    return is_added;
}

bool monitor_serve_folder(struct monitor *monitor, unsigned slot, struct server_plan *plan,
                          jiffy_error *error)
{
    if ((plan->connection = monitor_connect(monitor, CONTROL_CONNECT, SHARE_PORT(slot), error)) < 0)
        return false;
    pthread_mutex_lock(&monitor->lock);
    bool is_served = monitor->ended
                         ? error_copy(error, &monitor->why_ended)
                         : servers_start(&monitor->servers[slot], plan, &monitor->jailed.process,
                                         monitor->cgroup.folder, error);
    pthread_mutex_unlock(&monitor->lock);
    io_close(&plan->connection);
    return is_served;
}

void monitor_stop_serving(struct monitor *monitor, unsigned slot)
{
    pthread_mutex_lock(&monitor->lock);
    servers_stop(&monitor->servers[slot], 1, NULL);
    pthread_mutex_unlock(&monitor->lock);
}

bool monitor_await_jail(struct monitor *monitor, jiffy_error *error)
{
    return jailed_await(&monitor->jailed, clock_deadline(MONITOR_PATIENCE_MS), error);
}

void monitor_put_at_stake(struct monitor *monitor, const char *warning)
{
    pthread_mutex_lock(&monitor->lock);
    snprintf(monitor->at_stake, sizeof(monitor->at_stake), "%s", warning);
    pthread_mutex_unlock(&monitor->lock);
}

bool monitor_has_anything_at_stake(struct monitor *monitor)
{
    pthread_mutex_lock(&monitor->lock);
    bool has_anything = *monitor->at_stake != '\0';
    pthread_mutex_unlock(&monitor->lock);
    return has_anything;
}

bool monitor_explain(struct monitor *monitor, const char *what, jiffy_error *error)
{
    pthread_mutex_lock(&monitor->lock);
    if (ask(monitor, &(struct control_request){CONTROL_STATUS}, MONITOR_PATIENCE_MS, error))
        ending_with_console(what, &monitor->report, error);
    pthread_mutex_unlock(&monitor->lock);
    return false;
}

size_t monitor_console(struct monitor *monitor, char text[CONTROL_TEXT_SIZE])
{
    pthread_mutex_lock(&monitor->lock);
    const struct report *last = &monitor->report;
    size_t size = last->fields.outcome <= CONTROL_TRIPLE_FAULT ? last->text_size : 0;
    memcpy(text, last->fields.text, size);
    pthread_mutex_unlock(&monitor->lock);
    return size;
}

void monitor_kill(struct monitor *monitor, const jiffy_error *reason)
{
    roster_leave(&monitor->place); /* first, so that freeing the overlay falls to the monitor */
    monitor->stop_reason = reason;
    child_kill(&monitor->jailed.process);
}

static void stop(struct monitor *monitor, const jiffy_error *reason, struct reaper *reaper)
{
    if (monitor->ended)
        return;
    /* First, to free a thread that holds the lock while it waits for an answer. */
    monitor_kill(monitor, reason);
    pthread_mutex_lock(&monitor->lock);
    if (!monitor->ended) {
        if (reaper) { /* the helpers are in the cgroup too */
            network_stop(&monitor->network, NULL);
            servers_stop(monitor->servers, SHARE_SLOTS, NULL);
        }
        if (!reaper || !reaper_take(reaper, &monitor->jailed, &monitor->cgroup))
            reap(monitor, NULL);
        monitor->ended = true;
        monitor->why_ended = *reason;
        add_loss_to_reason(monitor);
    }
    pthread_mutex_unlock(&monitor->lock);
}

void monitor_stop(struct monitor *monitor, const jiffy_error *reason)
{
    stop(monitor, reason, NULL);
}

void monitor_dismiss(struct monitor *monitor, const jiffy_error *reason)
{
    stop(monitor, reason, monitor->reaper);
}

void monitor_release(struct monitor *monitor)
{
    if (!monitor->ended)
        reap(monitor, NULL);
    network_release(&monitor->network);
    cgroup_remove(&monitor->cgroup);
    io_close(&monitor->jailed.process.pidfd); /* it has been reaped, or will be */
    spawner_release(&monitor->jailed);
    pthread_mutex_destroy(&monitor->place.lock);
    pthread_mutex_destroy(&monitor->lock);
}
