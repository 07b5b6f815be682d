/* Serves the requests of common/wire/keeper.h. */
#include "host/keeper/requests.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/keeper/life.h"
#include "host/library/kept/keeper.h"
#include "host/library/sandbox/amend.h"
#include "host/library/system/thread.h"

#define PATIENCE_MS 30000

struct exchange {
    int connection;
    struct keeper_request request;
    struct keeper_reply reply;
    struct local *local;
    jiffy_sandbox *sandbox; /* the same */
};

static void send_part(int connection, const void *part, size_t size)
{
    io_send_message(connection, part, size, NULL, 0, clock_deadline(PATIENCE_MS));
}

static void send_reply(const struct exchange *exchange, const int *fds, size_t count)
{
    io_send_message(exchange->connection, &exchange->reply, sizeof(exchange->reply), fds, count,
                    clock_deadline(PATIENCE_MS));
}

/* Any id will do to show that this keeper knows the request. */
static void tell_outcome(int connection, const jiffy_error *outcome)
{
    struct keeper_reply reply = {*outcome, .statistics.monitor_pid = getpid()};
    send_part(connection, &reply, sizeof(reply));
}

/* Or until another VM has taken this one's place. One that has ended takes the keeper along. */
static void await_hang_up(const struct exchange *exchange)
{
    struct pollfd watches[] = {{exchange->connection, POLLIN, 0},
                               {exchange->sandbox->end_fd, POLLIN, 0}};
    poll(watches, 2, -1);
    if (!watches[0].revents && !life_has_replaced(exchange->local))
        poll(watches, 1, -1);
}

static void lend_connection(struct exchange *exchange)
{
    jiffy_sandbox *sandbox = exchange->sandbox;
    int hold, agent = sandbox->driver->connect(sandbox, &hold, &exchange->reply.error);
    send_reply(exchange, &agent, agent >= 0);
    if (agent < 0)
        return;
    close(agent);
    await_hang_up(exchange);
    sandbox->driver->disconnect(sandbox, hold);
}

static void describe(struct exchange *exchange)
{
    struct sandbox_status status;
    if (exchange->sandbox->driver->status(exchange->sandbox, &status, &exchange->reply.error))
        keeper_pack_status(&status, &exchange->reply);
}

static void lend_checkpoint(struct exchange *exchange)
{
    int files[KEEPER_SNAPSHOT_FILES];
    jiffy_snapshot *saved = exchange->sandbox->driver->checkpoint(
        exchange->sandbox, exchange->request.type == KEEPER_SAVE_DISK, &exchange->reply.error);
    describe(exchange);
    send_reply(exchange, files, saved ? keeper_list_files(saved, files) : 0);
    jiffy_snapshot_close(saved);
}

static void lend_journal(struct exchange *exchange)
{
    int journal =
        exchange->sandbox->driver->open_journal(exchange->sandbox, &exchange->reply.error);
    send_reply(exchange, &journal, journal >= 0);
    io_close(&journal);
}

static void list_folders(struct exchange *exchange)
{
    struct folders folders;
    exchange->sandbox->driver->folders(exchange->sandbox, &folders, NULL);
    send_reply(exchange, NULL, 0);
    send_part(exchange->connection, &folders, sizeof(folders));
}

static void take_update(struct exchange *exchange)
{
    jiffy_error outcome = {0};
    struct update *update = malloc(sizeof(*update));
    if (!update)
        error_memory(&exchange->reply.error);
    send_reply(exchange, NULL, 0);
    if (update && io_receive_message(exchange->connection, update, sizeof(*update), NULL, 0,
                                     clock_deadline(PATIENCE_MS)) == sizeof(*update)) {
        amend_sandbox(exchange->local, update, &outcome);
        send_part(exchange->connection, &outcome, sizeof(outcome));
    }
    free(update);
}

static void answer_plainly(struct exchange *exchange)
{
    uint32_t type = exchange->request.type;
    jiffy_error *error = &exchange->reply.error;
    if (type == KEEPER_ACT)
        exchange->sandbox->driver->act(exchange->sandbox, exchange->request.action, error);
    else if (type == KEEPER_STATUS)
        describe(exchange);
    else if (type == KEEPER_RESET)
        life_reset(exchange->local, error);
    else if (type != KEEPER_ATTACH) /* of a later release */
        exchange->reply.statistics.monitor_pid = 0;
    send_reply(exchange, NULL, 0);
    if (type == KEEPER_ATTACH)
        await_hang_up(exchange);
}

static void answer(struct exchange *exchange)
{
    struct keeper_reply *reply = &exchange->reply;
    const struct network_plan *network = exchange->sandbox->network;
    reply->statistics.monitor_pid = exchange->local->at_start.monitor_pid;
    reply->options = keeper_pack_options(&exchange->local->options, network != NULL);
    if (network)
        reply->network = network->settings;
    switch (exchange->request.type) {
    case KEEPER_CONNECT:
        lend_connection(exchange);
        break;
    case KEEPER_CHECKPOINT:
    case KEEPER_SAVE_DISK:
        lend_checkpoint(exchange);
        break;
    case KEEPER_JOURNAL:
        lend_journal(exchange);
        break;
    case KEEPER_FOLDERS:
        list_folders(exchange);
        break;
    case KEEPER_UPDATE:
        take_update(exchange);
        break;
    default:
        answer_plainly(exchange);
    }
}

static void take_request(struct exchange *exchange)
{
    jiffy_error *error = &exchange->reply.error;
    bool for_use = keeper_wakes(&exchange->request);
    if (exchange->request.type == KEEPER_STOP)
        life_stop(tell_outcome, exchange->connection);
    if (exchange->request.version != KEEPER_VERSION) {
        error_set(
            error, JIFFY_ERROR_INCOMPATIBLE,
            "the sandbox '%s' was started by another release; use that one, or run: jiffy stop %s",
            life_name(), life_name());
    } else if (exchange->request.type == KEEPER_HIBERNATE) {
        life_hibernate(tell_outcome, exchange->connection);
    } else if ((exchange->local = life_take(for_use, error))) {
        exchange->sandbox = &exchange->local->sandbox;
        answer(exchange);
        life_let_go(exchange->local, for_use);
        return;
    }
    if (error->code != JIFFY_OK)
        send_reply(exchange, NULL, 0);
}

static void *serve(void *argument)
{
    struct exchange exchange = {(int)(intptr_t)argument};
    int connection = exchange.connection;
    struct ucred peer;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
        peer.uid == geteuid() &&
        io_receive_message(connection, &exchange.request, sizeof(exchange.request), NULL, 0,
                           clock_deadline(PATIENCE_MS)) >=
            (ssize_t)offsetof(struct keeper_request, action))
        take_request(&exchange);
    close(connection);
    return NULL;
}

void requests_accept(int listener)
{
    pthread_t thread;
    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    void *argument = (void *)(intptr_t)connection; /* NOLINT(performance-no-int-to-ptr) */
    if (connection < 0)
        poll(NULL, 0, 100); /* out of descriptors: wait for a client to leave */
    else if (thread_launch(&thread, serve, argument, NULL))
        pthread_detach(thread);
    else
        close(connection);
}
