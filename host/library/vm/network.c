/* One VM's network: opens what its helpers need, and starts and ends them. */
#include "host/library/vm/network.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/library/system/emulated.h"
#include "host/library/system/links.h"
#include "host/library/untrusted/journal.h"

#define FAREWELL_MS 5000
#define DRAIN_MS 30000
#define DRAIN_QUIET_MS 2000
#define DRAIN_STEP_MS 2
#define LINK_BUFFER_SIZE (1 << 20) /* asked for; the host's net.core.wmem_max may be less */

_Static_assert(NET_GATEWAY_FILES <= JAILED_FILES_MAX, "one message takes every file");

/* Either failure names both, so that nobody installs one only to learn of the other. */
#define PACKAGES "libslirp0, libc-ares2"

static const struct jailed_program programs[NETWORK_HELPERS] = {
    [NETWORK_GATEWAY] = {"jiffy-gateway", JIFFY_ERROR_NETWORK, PACKAGES},
    [NETWORK_STACK] = {"jiffy-stack", JIFFY_ERROR_NETWORK, PACKAGES},
};

/* The first start in a process is never postponed, so that a broken installation fails at once. */
static _Atomic bool helpers_have_worked;

void network_init(struct network *network)
{
    *network = (struct network){.proxy.jailed = JAILED_NONE, .journal = -1};
    for (int i = 0; i < NETWORK_HELPERS; i++)
        network->helpers[i] = JAILED_NONE;
    for (int i = 0; i < NET_STACK_FILES; i++)
        network->stack_files[i] = -1;
    for (int i = 0; i < NET_GATEWAY_FILES; i++)
        network->gateway_files[i] = -1;
}

static bool make_pair(int *one, int *other, jiffy_error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, "cannot make a socket");
    for (int i = 0; i < 2; i++)
        setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &(int){LINK_BUFFER_SIZE}, sizeof(int));
    *one = ends[0];
    *other = ends[1];
    return true;
}

/* A later one takes the number of the first, which other threads may be reading from. */
static bool make_journal(struct network *network, int *fd, jiffy_error *error)
{
    bool made = (*fd = memfd_create("jiffy-network-log", MFD_CLOEXEC)) >= 0 &&
                ftruncate(*fd, sizeof(struct net_journal)) == 0;
    if (made && network->journal >= 0)
        made = dup3(*fd, network->journal, O_CLOEXEC) >= 0;
    else if (made)
        made = (network->journal = fcntl(*fd, F_DUPFD_CLOEXEC, 0)) >= 0;
    return made || error_system(error, "cannot make the network's log");
}

struct ports *network_ports(struct network *network)
{
    return network->request.ports ? network->request.ports : &network->own_ports;
}

/* A pipe that nobody reads is an error, and a full one holds the network up. */
static bool open_log(const char *path, int *fd, jiffy_error *error)
{
    int flags = O_WRONLY | O_APPEND | O_CREAT | O_NOCTTY | O_CLOEXEC;
    return !*path ||
           ((*fd = open(path, flags | O_NONBLOCK, 0600)) >= 0 && fcntl(*fd, F_SETFL, flags) == 0) ||
           error_system(error, "cannot open the network's log %s", path);
}

static bool start_helper(struct network *network, enum network_helper which,
                         const struct net_start *start, const int *files, size_t file_count,
                         jiffy_error *error)
{
    const struct network_request *request = &network->request;
    struct jailed_plan plan = {
        .program = &programs[which],
        .start = start,
        .start_size = sizeof(*start),
        .files = files,
        .file_count = file_count,
        .cgroup = &request->cgroup,
        .without = request->unsafe_without | (which == NETWORK_GATEWAY ? JAIL_NETWORK : 0),
    };
    return jailed_start(&network->helpers[which], &plan, error);
}

static void close_helpers_files(struct network *network)
{
    for (int i = 0; i < NET_GATEWAY_FILES; i++)
        io_close(&network->gateway_files[i]);
    for (int i = 0; i < NET_STACK_FILES; i++)
        io_close(&network->stack_files[i]);
}

static bool start_helpers(struct network *network, jiffy_error *error)
{
    struct net_start start = *network->start;
    const struct network_request *request = &network->request;
    int files[NET_GATEWAY_FILES];
    bool started = emulated_list_addresses(start.own_addresses, &start.own_count, error) &&
                   proxy_start(&network->proxy, request->cgroup, request->unsafe_without,
                               &network->gateway_files[NET_GATEWAY_PROXY], error);
    memcpy(files, network->gateway_files, sizeof(files));
    start.listener_count =
        ports_list(network_ports(network), &files[NET_GATEWAY_LISTENERS], start.guest_ports);
    started =
        started && start_helper(network, NETWORK_GATEWAY, &start, files, NET_GATEWAY_FILES, error);

    /* The stack has no use for the policy, and could only show it to a guest that took it over. */
    start.settings = (struct net_settings){.connections_max = start.settings.connections_max};
    memset(start.own_addresses, 0, sizeof(start.own_addresses));
    memset(start.diverted, 0, sizeof(start.diverted));
    started = started && start_helper(network, NETWORK_STACK, &start, network->stack_files,
                                      NET_STACK_FILES, error);
    close_helpers_files(network);
    return started;
}

static bool await_helpers(struct network *network, uint64_t patience_ms, jiffy_error *error)
{
    uint64_t deadline = clock_limit(patience_ms);
    for (int i = 0; i < NETWORK_HELPERS && network->helpers[i].socket >= 0; i++) {
        if (!jailed_await(&network->helpers[i], deadline, error))
            return false;
        if (i == NETWORK_STACK)
            helpers_have_worked = true;
    }
    return proxy_await(&network->proxy, deadline, error);
}

/* If this fails, the link hangs up, which ends the VM. */
static void start_late(void *context)
{
    struct network *network = context;
    if (start_helpers(network, &network->late_failure) &&
        await_helpers(network, JAILED_PATIENCE_MS, &network->late_failure))
        return;
    for (int i = 0; i < NETWORK_HELPERS; i++)
        spawner_release(&network->helpers[i]);
}

static int connect_helpers(struct network *network, jiffy_error *error)
{
    struct net_start *start = network->start;
    int link = -1, *stack = network->stack_files, *gateway = network->gateway_files;
    bool is_postponed = network->request.may_postpone && network_ports(network)->count == 0 &&
                        !network->proxy.start && helpers_have_worked;
    if (open_log(start->settings.log, &gateway[NET_GATEWAY_LOG], error) &&
        make_journal(network, &gateway[NET_GATEWAY_JOURNAL], error) &&
        make_pair(&link, &stack[NET_STACK_LINK], error) &&
        make_pair(&gateway[NET_GATEWAY_STACK], &stack[NET_STACK_GATEWAY], error) &&
        (is_postponed ? postponed_start(&network->postponed, stack[NET_STACK_LINK], start_late,
                                        network, error)
                      : start_helpers(network, error)))
        return link;
    close_helpers_files(network);
    io_close(&link);
    return -1;
}

static int make_link(struct network *network, jiffy_error *error)
{
    const char *tap = network->start->settings.tap;
    return *tap ? links_open_tap(tap, error) : connect_helpers(network, error);
}

int network_start(struct network *network, const struct network_request *request,
                  jiffy_error *error)
{
    if (!(network->start = calloc(1, sizeof(*network->start)))) {
        error_memory(error);
        return -1;
    }
    network->request = *request;
    network->start->settings = *request->settings;
    snprintf(network->start->id, sizeof(network->start->id), "%s", request->id);
    const struct net_settings *settings = request->settings;
    bool is_ready = proxy_take(&network->proxy, request->secrets, network->start, error) &&
                    (request->ports ||
                     ports_add(&network->own_ports, settings->ports, settings->port_count, error));
    return is_ready ? make_link(network, error) : -1;
}

bool network_await(struct network *network, uint64_t patience_ms, jiffy_error *error)
{
    return network->postponed.is_waiting || await_helpers(network, patience_ms, error);
}

static bool await_end(const struct jail_process *process)
{
    uint64_t deadline = clock_deadline(FAREWELL_MS);
    struct pollfd ended = {process->pidfd, POLLIN, 0};
    return TEMP_FAILURE_RETRY(poll(&ended, 1, clock_ms_until(deadline))) > 0;
}

/* Whichever helper fails, the others then end quietly. */
static void end_helper(struct jailed *helper, bool is_told, jiffy_error *why)
{
    jiffy_error cause;
    if (helper->process.pidfd >= 0) {
        if (is_told)
            shutdown(helper->socket, SHUT_WR);
        await_end(&helper->process);
        if (jailed_reap(helper, &cause))
            error_set(why, JIFFY_ERROR_NETWORK,
                      "the network's helper %.800s, so the sandbox was ended; start another",
                      cause.message);
    }
    io_close(&helper->process.pidfd);
    io_close(&helper->socket);
}

static void end_helpers(struct network *network, jiffy_error *why)
{
    error_set(why, JIFFY_ERROR_NETWORK, "%s, so the sandbox was ended; start another",
              network->journal >= 0 ? "the network's helper ended" : "the TAP device was removed");
    postponed_settle(&network->postponed);
    close_helpers_files(network);
    if (network->late_failure.code != JIFFY_OK)
        error_set(why, JIFFY_ERROR_NETWORK,
                  "the sandbox was ended because its network did not start: %.900s",
                  network->late_failure.message);
    /* The stack passes on the guest's last frames, and only then are the others told to end. */
    end_helper(&network->helpers[NETWORK_STACK], false, why);
    end_helper(&network->helpers[NETWORK_GATEWAY], true, why);
    end_helper(&network->proxy.jailed, true, why);
}

void network_stop(struct network *network, jiffy_error *why)
{
    end_helpers(network, why);
    ports_close(&network->own_ports);
}

int network_restart(struct network *network, jiffy_error *error)
{
    end_helpers(network, NULL);
    return make_link(network, error);
}

void network_hasten(struct network *network)
{
    postponed_settle(&network->postponed);
    if (network->stack_files[NET_STACK_LINK] >= 0)
        start_late(network);
}

bool network_change(struct network *network, const struct net_settings *rules, bool is_holding,
                    jiffy_error *error)
{
    struct net_settings *settings = &network->start->settings;
    if (rules) {
        settings->rule_count = rules->rule_count;
        memcpy(settings->rules, rules->rules, sizeof(settings->rules));
    }
    if (settings->rule_count == 0) /* for the helpers of after a reset */
        memset(network->start->diverted, 0, sizeof(network->start->diverted));
    int listeners[NET_LISTENERS_MAX], socket = network->helpers[NETWORK_GATEWAY].socket;
    struct net_change change = {.is_holding = is_holding, .rule_count = settings->rule_count};
    memcpy(change.rules, settings->rules, sizeof(change.rules));
    change.listener_count = ports_list(network_ports(network), listeners, change.guest_ports);
    uint64_t deadline = clock_deadline(JAILED_PATIENCE_MS);
    char answer[2];
    return (io_send_message(socket, &change, sizeof(change), listeners, change.listener_count,
                            deadline) &&
            io_receive_message(socket, answer, sizeof(answer), NULL, 0, deadline) == 1) ||
           error_set(error, JIFFY_ERROR_NETWORK, "the network's helper did not take the change");
}

void network_release(struct network *network)
{
    network_stop(network, NULL);
    io_close(&network->journal);
    proxy_release(&network->proxy);
    free(network->start);
}

struct net_totals network_read_totals(int journal)
{
    struct net_totals totals = {0};
    if (journal >= 0)
        io_read_at(journal, &totals, sizeof(totals), offsetof(struct net_journal, totals));
    return totals;
}

static struct net_activity read_activity(int journal)
{
    struct net_activity activity = {0};
    if (journal >= 0)
        io_read_at(journal, &activity, sizeof(activity), offsetof(struct net_journal, activity));
    return activity;
}

bool network_is_sending(const struct network *network)
{
    return read_activity(network->journal).unfinished > 0;
}

/* A connection that stays silent is one that a living process holds, and has nothing to lose. */
void network_drain(const struct network *network, int end_fd)
{
    uint64_t deadline = clock_deadline(DRAIN_MS), quiet_until = 0, sent = 0;
    for (struct net_activity now; (now = read_activity(network->journal)).unfinished > 0;) {
        uint64_t before = sent;
        sent = network_read_totals(network->journal).sent;
        if (quiet_until == 0 || sent != before || now.holding > 0)
            quiet_until = clock_deadline(DRAIN_QUIET_MS);
        if (clock_now() >= deadline || clock_now() >= quiet_until ||
            poll(&(struct pollfd){end_fd, POLLIN, 0}, 1, DRAIN_STEP_MS) > 0)
            return;
    }
}

uint64_t network_last_served(const struct network *network)
{
    uint64_t then = read_activity(network->journal).last_served, now = clock_now();
    return then < now ? then : now;
}

void network_describe(struct network *network, jiffy_statistics *statistics)
{
    struct net_totals totals = network_read_totals(network->journal);
    statistics->network_sent = totals.sent;
    statistics->network_received = totals.received;
    statistics->network_refused = totals.refused;
    ports_describe(network_ports(network), statistics);
}

char *network_read_journal(int journal, size_t *size, jiffy_error *error)
{
    uint64_t end = network_read_totals(journal).logged;
    size_t count = end < NET_JOURNAL_SIZE ? end : NET_JOURNAL_SIZE;
    size_t newer = end % NET_JOURNAL_SIZE, older = count - newer;
    const uint64_t ring = offsetof(struct net_journal, lines);
    char *lines = malloc(count + 1);
    if (!lines || !io_read_at(journal, lines, older, ring + newer) ||
        !io_read_at(journal, lines + older, newer, ring)) {
        error_system(error, "cannot read the network's log");
        free(lines);
        return NULL;
    }

    size_t skipped = journal_count_spoilt(lines, count, network_read_totals(journal).logged - end);
    memmove(lines, lines + skipped, count - skipped);
    lines[count - skipped] = '\0';
    if (size)
        *size = count - skipped;
    return lines;
}
