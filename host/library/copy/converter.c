/* Has a jailed helper take or make the tree of a copy, so that its entries are read in a jail. */
#include "host/library/copy/converter.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "common/wire/agent.h"
#include "common/wire/files/guard.h"
#include "host/library/jail/job.h"
#include "host/library/system/cancel.h"

/* For the helper to take the next bytes, or to finish. It may be waiting for a slow disk. */
#define PATIENCE_MS 120000

static const struct jailed_program receive = {"jiffy-receive", JIFFY_ERROR_SYSTEM};
static const struct jailed_program tar = {"jiffy-tar", JIFFY_ERROR_SYSTEM, "libarchive13"};

struct converter {
    struct transfer *transfer;
    struct jailed helper;
    int tree; /* our end of the stream to it, or from it */
};

enum outcome {
    GOING_ON,
    ALL_PASSED,
    HELPER_LEFT, /* it will say why */
    FAILED,      /* with the transfer's error */
};

/* The helper gets the other end of `tree`, and then `archive` unless that is -1. */
static bool start_helper(struct converter *converter, struct jailed_plan plan, int archive)
{
    int ends[2];
    jiffy_error *error = &converter->transfer->error;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, "cannot make a socket");
    int files[TAR_FILES] = {[TAR_FILE_TREE] = ends[1], [TAR_FILE_ARCHIVE] = archive};
    plan.files = files;
    plan.file_count = archive < 0 ? 1 : TAR_FILES;
    plan.without = converter->transfer->unsafe_without;
    bool is_started = job_start(&converter->helper, &plan, error);
    close(ends[1]);
    converter->tree = ends[0];
    if (!is_started) {
        io_close(&converter->tree);
        spawner_release(&converter->helper);
    }
    return is_started;
}

/* Waits for the agent, for a cancellation, or for `fd`. True for the last. */
static bool await(const struct converter *converter, int fd)
{
    struct pollfd watches[] = {
        {fd, POLLIN, 0},
        {jiffy_process_fd(converter->transfer->process), POLLIN, 0},
        cancel_watch(),
    };
    return poll(watches, sizeof(watches) / sizeof(*watches), -1) > 0 && watches[0].revents;
}

static const jiffy_event *take_event(const struct converter *converter)
{
    struct transfer *transfer = converter->transfer;
    return cancel_check(&transfer->error) ? transfer_next(transfer, 0) : NULL;
}

static enum outcome feed(const struct converter *converter, const void *bytes, size_t size)
{
    return io_send(converter->tree, bytes, size, clock_deadline(PATIENCE_MS)) ? GOING_ON
                                                                              : HELPER_LEFT;
}

static enum outcome step_out(const struct converter *converter)
{
    const jiffy_event *event = take_event(converter);
    if (!event)
        return FAILED;
    if (event->type == JIFFY_EVENT_EXIT)
        return ALL_PASSED;
    if (event->type != JIFFY_EVENT_NONE)
        return feed(converter, event->data, event->size);
    return await(converter, converter->helper.socket) ? HELPER_LEFT : GOING_ON;
}

static enum outcome step_in(const struct converter *converter)
{
    char bytes[AGENT_DATA_MAX / 4];
    struct transfer *transfer = converter->transfer;
    const jiffy_event *event = take_event(converter);
    if (!event)
        return FAILED;
    if (event->type == JIFFY_EVENT_EXIT) /* the agent has had the end of the tree */
        return ALL_PASSED;
    if (event->type != JIFFY_EVENT_NONE || !await(converter, converter->tree))
        return GOING_ON;
    ssize_t count = read(converter->tree, bytes, sizeof(bytes));
    if (count <= 0)
        return ALL_PASSED;
    return transfer->stream.move(transfer, bytes, (size_t)count) ? GOING_ON : FAILED;
}

/* The end of its stream has jiffy-receive remove a file that it has only begun. */
static bool hear_last_word(struct converter *converter, enum outcome outcome)
{
    struct transfer *transfer = converter->transfer;
    struct tree_stream *stream = &transfer->stream;
    struct job_message last;
    int cancellation = jiffy_cancel_on(-1);
    uint64_t deadline = clock_deadline(PATIENCE_MS);
    jiffy_error *error = outcome == FAILED ? NULL : &transfer->error;
    bool is_heard = job_hear(&converter->helper, &last, deadline, error);
    if (is_heard && last.kind == JOB_STEP) {
        snprintf(stream->guarded.text, sizeof(stream->guarded.text), "%.*s", TREE_TEXT_SIZE - 1,
                 last.text);
        is_heard = job_hear(&converter->helper, &last, deadline, error);
    }
    jiffy_cancel_on(cancellation);
    if (outcome == FAILED || !is_heard)
        return false;
    if (last.kind != JOB_FAILED || !*last.text)
        return (outcome == ALL_PASSED && last.kind == JOB_DONE) || transfer_refuse(transfer);
    stream->error_number = last.error_number;
    snprintf(stream->failures.text, sizeof(stream->failures.text), "%.*s", TREE_TEXT_SIZE - 1,
             last.text);
    return false;
}

/* Lasts until the agent's side has ended. */
static bool pass_out(struct transfer *transfer, struct jailed_plan plan, int archive)
{
    struct converter converter = {transfer};
    struct buffer *pending = &transfer->pending;
    if (!start_helper(&converter, plan, archive))
        return false;
    enum outcome outcome = feed(&converter, buffer_front(pending), buffer_size(pending));
    buffer_consume(pending, buffer_size(pending));
    while (outcome == GOING_ON)
        outcome = step_out(&converter);
    close(converter.tree);
    bool is_taken = hear_last_word(&converter, outcome);
    spawner_release(&converter.helper);
    return is_taken;
}

bool converter_fill_folder(struct tree_stream *stream, int folder, const struct tree_rules *rules)
{
    char link[IO_PATH_SIZE], path[PATH_MAX] = "";
    size_t length;
    struct tree_rules start = *rules;
    if (readlink(io_path(link, folder, ""), path, sizeof(path) - 1) > 0 &&
        guard_classify(path, &length) != GUARD_OUTSIDE)
        snprintf(start.repository, sizeof(start.repository), "%.250s/",
                 path + length - strlen(".git"));
    struct jailed_plan plan = {&receive, &start, sizeof(start), .folder = &folder};
    return pass_out(stream->context, plan, -1);
}

bool converter_pack(struct transfer *transfer, const struct tar_start *start, int output)
{
    return pass_out(transfer, (struct jailed_plan){&tar, start, sizeof(*start)}, output);
}

bool converter_extract(struct transfer *transfer, int input)
{
    static const struct tar_start start = {.packs = false};
    struct converter converter = {transfer};
    if (!start_helper(&converter, (struct jailed_plan){&tar, &start, sizeof(start)}, input))
        return false;
    enum outcome outcome = GOING_ON;
    while (outcome == GOING_ON)
        outcome = step_in(&converter);
    close(converter.tree);
    /* After a failure here, the helper may be waiting for input that never comes. */
    if (outcome != FAILED)
        hear_last_word(&converter, outcome);
    spawner_release(&converter.helper);
    /* An archive with a member that was refused has still been sent to its end. */
    return transfer->error.code == JIFFY_OK && transfer->stream.error_number != TAR_ERROR_DAMAGED;
}
