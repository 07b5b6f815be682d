/* Has jiffy-receive fill a folder that is copied out, so that its entries are read in a jail. */
#include "host/library/sandbox/receiver.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/library/agent/request.h"
#include "host/library/jail/job.h"
#include "host/library/system/cancel.h"

/* For the helper to take the next bytes, or to finish. It may be waiting for a slow disk. */
#define PATIENCE_MS 120000

static const struct jailed_program program = {"jiffy-receive", JIFFY_ERROR_SYSTEM};

enum outcome {
    GOING_ON,
    ALL_PASSED,
    HELPER_LEFT, /* it will say why */
    GARBLED,
    FAILED, /* with the error */
};

static enum outcome pass_on(int output, const void *bytes, size_t size)
{
    return io_send(output, bytes, size, clock_deadline(PATIENCE_MS)) ? GOING_ON : HELPER_LEFT;
}

static enum outcome take_event(const struct receiver_order *order, const struct jailed *helper,
                               int output, jiffy_error *error)
{
    const jiffy_event *event =
        cancel_check(error) ? jiffy_process_next(order->process, 0, error) : NULL;
    if (!event)
        return FAILED;
    if (event->type == JIFFY_EVENT_EXIT)
        return request_check_builtin(order->command, event->result, error) ? ALL_PASSED : FAILED;
    if (event->type == JIFFY_EVENT_ERRORS)
        return GARBLED;
    if (event->type != JIFFY_EVENT_NONE)
        return pass_on(output, event->data, event->size);

    struct pollfd watches[] = {
        {helper->socket, POLLIN, 0},
        {jiffy_process_fd(order->process), POLLIN, 0},
        cancel_watch(),
    };
    poll(watches, sizeof(watches) / sizeof(*watches), -1);
    return watches[0].revents ? HELPER_LEFT : GOING_ON;
}

static bool record_failure(struct tree_stream *stream, int error_number, const char *text)
{
    stream->error_number = error_number;
    snprintf(stream->failure, sizeof(stream->failure), "%.380s", *text ? text : "it ended early");
    return false;
}

/* The end of its stream has it remove a file that it has only begun, so this always waits. */
static bool conclude(struct jailed *helper, enum outcome outcome, struct tree_stream *stream,
                     jiffy_error *error)
{
    struct job_message last;
    int cancellation = jiffy_cancel_on(-1);
    bool is_heard =
        job_hear(helper, &last, clock_deadline(PATIENCE_MS), outcome == FAILED ? NULL : error);
    jiffy_cancel_on(cancellation);
    if (outcome == FAILED || !is_heard)
        return false;
    if (outcome != GARBLED && last.kind == JOB_FAILED)
        return record_failure(stream, last.error_number, last.text);
    return (outcome == ALL_PASSED && last.kind == JOB_DONE) || record_failure(stream, EBADMSG, "");
}

bool receiver_run(const struct receiver_order *order, struct tree_stream *stream,
                  jiffy_error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, "cannot make a socket");
    struct jailed helper;
    struct jailed_plan plan = {
        .program = &program,
        .start = order->rules,
        .start_size = sizeof(*order->rules),
        .files = &ends[1],
        .file_count = 1,
        .folder = &order->folder,
        .without = order->unsafe_without,
    };
    bool is_started = job_start(&helper, &plan, error);
    close(ends[1]);

    struct buffer *received = order->received;
    enum outcome outcome =
        is_started ? pass_on(ends[0], buffer_front(received), buffer_size(received)) : FAILED;
    buffer_consume(received, buffer_size(received));
    while (outcome == GOING_ON)
        outcome = take_event(order, &helper, ends[0], error);
    close(ends[0]);
    bool is_filled = is_started && conclude(&helper, outcome, stream, error);
    spawner_release(&helper);
    return is_filled;
}
