/* A kept sandbox: every operation is a request to its keeper. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/library/kept/bed.h"
#include "host/library/kept/keeper.h"
#include "host/library/kept/line.h"
#include "host/library/sandbox/update.h"
#include "host/library/vm/monitor.h"

struct remote {
    jiffy_sandbox sandbox;
    int folder;
    struct proxy_start *_Atomic secrets; /* or NULL */
    struct secrets_copy {
        struct secrets_copy *next;
        struct proxy_start secrets;
    } * _Atomic all_secrets; /* those before stay too, since another thread may be using them */
};

static struct line line_of(jiffy_sandbox *sandbox)
{
    struct remote *remote = (struct remote *)sandbox;
    return (struct line){remote->folder, sandbox->id, remote->secrets};
}

static struct keeper_request of_type(enum keeper_request_type type)
{
    return (struct keeper_request){.type = type};
}

/* After a waking, the descriptor that tells of the VM's end is still that of the last keeper. */
static void follow_keeper(jiffy_sandbox *sandbox)
{
    struct keeper_reply reply;
    if (sandbox->end_fd < 0 || poll(&(struct pollfd){sandbox->end_fd, POLLIN, 0}, 1, 0) <= 0)
        return;
    int connection = line_request(line_of(sandbox), of_type(KEEPER_ATTACH), &reply, NULL, 0, NULL);
    if (connection >= 0) {
        dup3(connection, sandbox->end_fd, O_CLOEXEC);
        close(connection);
    }
}

static int request(jiffy_sandbox *sandbox, struct keeper_request message,
                   struct keeper_reply *reply, int *fds, size_t fd_count, jiffy_error *error)
{
    int connection = line_request(line_of(sandbox), message, reply, fds, fd_count, error);
    if (connection >= 0 && message.type != KEEPER_HIBERNATE)
        follow_keeper(sandbox);
    return connection;
}

/* For a request that wakes it. */
static bool ask(jiffy_sandbox *sandbox, struct keeper_request message, struct keeper_reply *reply,
                int *fds, size_t fd_count, jiffy_error *error)
{
    int connection = request(sandbox, message, reply, fds, fd_count, error);
    return connection >= 0 && close(connection) == 0;
}

static int connect_agent(jiffy_sandbox *sandbox, int *hold, jiffy_error *error)
{
    struct keeper_reply reply;
    int connection = -1;
    *hold = request(sandbox, of_type(KEEPER_CONNECT), &reply, &connection, 1, error);
    return connection;
}

static void disconnect_agent(jiffy_sandbox *sandbox, int hold)
{
    (void)sandbox;
    close(hold);
}

static bool hibernate(jiffy_sandbox *sandbox, jiffy_error *error)
{
    struct keeper_reply reply;
    int connection = request(sandbox, of_type(KEEPER_HIBERNATE), &reply, NULL, 0, error);
    if (connection < 0)
        return connection == LINE_ASLEEP;
    io_receive_message(connection, &(char){0}, 1, NULL, 0, clock_deadline(LINE_PATIENCE_MS));
    return close(connection) == 0;
}

static bool act(jiffy_sandbox *sandbox, enum sandbox_action action, jiffy_error *error)
{
    struct keeper_reply reply;
    if (action == SANDBOX_RESET)
        return ask(sandbox, of_type(KEEPER_RESET), &reply, NULL, 0, error);
    if (action == SANDBOX_STOP)
        return line_stop(line_of(sandbox), error);
    if (action == SANDBOX_HIBERNATE)
        return hibernate(sandbox, error);
    struct keeper_request message = {.type = KEEPER_ACT, .action = action};
    int connection = request(sandbox, message, &reply, NULL, 0, error);
    if (connection != LINE_ASLEEP)
        return connection >= 0 && close(connection) == 0;
    if (action == SANDBOX_EXPLAIN)
        return error_set(error, JIFFY_ERROR_STATE, SANDBOX_CUT_BY_HIBERNATION);
    return error_set(error, JIFFY_ERROR_STATE, "the sandbox '%s' is hibernated; any use wakes it",
                     sandbox->id);
}

/* Answers in place of a keeper. */
static bool read_bed(jiffy_sandbox *sandbox, struct keeper_reply *reply, jiffy_error *error)
{
    struct bed_record *record = aligned_alloc(_Alignof(struct bed_record), sizeof(*record));
    bool is_read = (record || error_memory(error)) &&
                   bed_read(line_of(sandbox).folder, sandbox->id, record, error);
    if (is_read)
        bed_describe(record, reply);
    free(record);
    return is_read;
}

/* Another program may have changed it. */
static bool follow_network(jiffy_sandbox *sandbox, const struct keeper_reply *reply,
                           jiffy_error *error)
{
    struct network_plan *plan = sandbox->network;
    if (!reply->options.has_network ||
        (plan && memcmp(plan->settings.rules, reply->network.rules, NET_RULES_SIZE) == 0 &&
         plan->settings.rule_count == reply->network.rule_count))
        return true;
    if (!network_plan_copy(&reply->network, NULL, &plan, error))
        return false;
    sandbox_set_network(sandbox, plan);
    return true;
}

/* For KEEPER_STATUS and KEEPER_ATTACH. Returns as line_request does, with a reply in either case.
 */
static int inquire(jiffy_sandbox *sandbox, enum keeper_request_type type,
                   struct keeper_reply *reply, jiffy_error *error)
{
    int connection;
    while ((connection = request(sandbox, of_type(type), reply, NULL, 0, error)) == LINE_ASLEEP &&
           !read_bed(sandbox, reply, error))
        if (bed_exists(line_of(sandbox).folder)) /* or it has been woken meanwhile */
            return -1;
    if (connection == -1 || follow_network(sandbox, reply, error))
        return connection;
    io_close(&connection);
    return -1;
}

static bool get_status(jiffy_sandbox *sandbox, struct sandbox_status *status, jiffy_error *error)
{
    struct keeper_reply reply;
    int connection = inquire(sandbox, KEEPER_STATUS, &reply, error);
    if (connection == -1)
        return false;
    keeper_unpack_status(&reply, status);
    status->statistics.hibernated = connection == LINE_ASLEEP;
    io_close(&connection);
    return true;
}

static jiffy_snapshot *checkpoint(jiffy_sandbox *sandbox, bool is_for_disk, jiffy_error *error)
{
    struct keeper_reply reply;
    int files[KEEPER_SNAPSHOT_FILES];
    if (!ask(sandbox, of_type(is_for_disk ? KEEPER_SAVE_DISK : KEEPER_CHECKPOINT), &reply, files,
             KEEPER_SNAPSHOT_FILES, error))
        return NULL;
    return keeper_adopt_files(reply.statistics.snapshot, files, error);
}

static int open_journal(jiffy_sandbox *sandbox, jiffy_error *error)
{
    struct keeper_reply reply;
    int journal = -1;
    ask(sandbox, of_type(KEEPER_JOURNAL), &reply, &journal, 1, error);
    return journal;
}

static bool receive(jiffy_sandbox *sandbox, int connection, void *message, size_t size,
                    jiffy_error *error)
{
    uint64_t deadline = clock_deadline(LINE_PATIENCE_MS);
    return io_receive_message(connection, message, size, NULL, 0, deadline) == (ssize_t)size ||
           line_explain_absence(line_of(sandbox), error);
}

/* A keeper that is too old for the request has no folders. */
static bool get_folders(jiffy_sandbox *sandbox, struct folders *folders, jiffy_error *error)
{
    struct keeper_reply reply;
    *folders = (struct folders){0};
    int connection = request(sandbox, of_type(KEEPER_FOLDERS), &reply, NULL, 0, error);
    bool is_known =
        connection >= 0 && (reply.statistics.monitor_pid == 0 ||
                            receive(sandbox, connection, folders, sizeof(*folders), error));
    io_close(&connection);
    return is_known;
}

static bool update(jiffy_sandbox *sandbox, const struct update *changes, jiffy_error *error)
{
    struct keeper_reply reply;
    jiffy_error outcome;
    int connection = request(sandbox, of_type(KEEPER_UPDATE), &reply, NULL, 0, error);
    if (connection < 0)
        return false;
    bool is_done = (io_send_message(connection, changes, sizeof(*changes), NULL, 0,
                                    clock_deadline(LINE_PATIENCE_MS)) ||
                    error_system(error, "cannot reach the keeper of '%s'", sandbox->id)) &&
                   receive(sandbox, connection, &outcome, sizeof(outcome), error) &&
                   (outcome.code == JIFFY_OK || error_copy(error, &outcome));
    close(connection);
    return is_done;
}

static bool take_secrets(jiffy_sandbox *sandbox, const struct proxy_start *secrets,
                         jiffy_error *error)
{
    struct remote *remote = (struct remote *)sandbox;
    const void *known = remote->secrets; /* each is made from zeros, its padding too */
    if (known && memcmp(known, (const void *)secrets, sizeof(*secrets)) == 0)
        return true;
    struct secrets_copy *copy = malloc(sizeof(*copy));
    if (!copy)
        return error_memory(error);
    copy->secrets = *secrets;
    copy->next = atomic_exchange(&remote->all_secrets, copy);
    remote->secrets = &copy->secrets;
    return true;
}

static void destroy(jiffy_sandbox *sandbox)
{
    struct remote *remote = (struct remote *)sandbox;
    for (struct secrets_copy *copy = remote->all_secrets, *next; copy; copy = next) {
        next = copy->next;
        explicit_bzero(copy, sizeof(*copy));
        free(copy);
    }
    io_close(&sandbox->end_fd);
    io_close(&remote->folder);
    network_plan_free(sandbox->network);
    free(sandbox);
}

jiffy_sandbox *jiffy_kept_attach(const char *name, jiffy_error *error)
{
    static const struct sandbox_driver driver = {
        connect_agent, disconnect_agent, act,         get_status, checkpoint,
        open_journal,  destroy,          get_folders, update,     take_secrets};
    struct remote *remote = malloc(sizeof(*remote));
    if (!remote) {
        error_memory(error);
        return NULL;
    }
    struct keeper_reply reply;
    jiffy_sandbox *sandbox = &remote->sandbox;
    *remote = (struct remote){{&driver, 1, .end_fd = -1, .close = sandbox_release},
                              line_open_folder(name, error)};
    if (remote->folder >= 0) {
        snprintf(sandbox->id, sizeof(sandbox->id), "%s", name);
        sandbox->end_fd = inquire(sandbox, KEEPER_ATTACH, &reply, error);
    }
    if (sandbox->end_fd == LINE_ASLEEP && (sandbox->end_fd = eventfd(1, EFD_CLOEXEC)) < 0)
        error_system(error, "cannot make an eventfd");
    if (sandbox->end_fd < 0) {
        destroy(sandbox);
        return NULL;
    }
    uint64_t patience_ms = reply.options.start_timeout_ms;
    sandbox->patience_ms = patience_ms ? patience_ms : MONITOR_PATIENCE_MS;
    sandbox->unsafe_without = reply.options.unsafe_without;
    return sandbox;
}
