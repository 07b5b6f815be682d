/* The stream of one copy, to or from the guest's agent. Carries guest-controlled bytes. */
#include "host/library/copy/transfer.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "common/error.h"
#include "common/wire/agent.h"
#include "common/wire/tar.h"
#include "host/library/agent/request.h"
#include "host/library/sandbox/sandbox.h"

bool transfer_refuse(struct transfer *transfer)
{
    return error_set(&transfer->error, JIFFY_ERROR_GUEST,
                     "the guest's agent garbled a copy; discard this sandbox");
}

static bool take_note(struct transfer *transfer, const jiffy_event *event)
{
    struct tree_list *vanished = &transfer->stream.vanished;
    size_t used = strlen(vanished->text);
    if (transfer->direction == TRANSFER_IN || event->size >= sizeof(vanished->text) - used ||
        memchr(event->data, '\0', event->size))
        return transfer_refuse(transfer);
    memcpy(vanished->text + used, event->data, event->size);
    return true;
}

const jiffy_event *transfer_next(struct transfer *transfer, int timeout_ms)
{
    const jiffy_event *event;
    while ((event = jiffy_process_next(transfer->process, timeout_ms, &transfer->error)) &&
           event->type == JIFFY_EVENT_ERRORS)
        if (!take_note(transfer, event))
            return NULL;
    if (event && event->size > 0 && transfer->direction == TRANSFER_IN) {
        transfer_refuse(transfer);
        return NULL;
    }
    bool has_failed = event && event->result &&
                      !request_check_builtin(&transfer->command, event->result, &transfer->error);
    return has_failed ? NULL : event;
}

/* Takes one event of a copy that is not yet complete. */
static const jiffy_event *await_progress(struct transfer *transfer)
{
    const jiffy_event *event = transfer_next(transfer, -1);
    if (!event || event->type != JIFFY_EVENT_EXIT)
        return event;
    transfer_refuse(transfer);
    return NULL;
}

static bool flush(struct transfer *transfer)
{
    struct buffer *pending = &transfer->pending;
    do
        buffer_consume(pending, jiffy_process_write(transfer->process, buffer_front(pending),
                                                    buffer_size(pending)));
    while (buffer_size(pending) > 0 && await_progress(transfer));
    return buffer_size(pending) == 0;
}

static bool move_in(void *context, void *bytes, size_t size)
{
    struct transfer *transfer = context;
    return (buffer_append(&transfer->pending, bytes, size) || error_memory(&transfer->error)) &&
           (buffer_size(&transfer->pending) < AGENT_DATA_MAX || flush(transfer));
}

static bool move_out(void *context, void *bytes, size_t size)
{
    struct transfer *transfer = context;
    while (buffer_size(&transfer->pending) < size) {
        const jiffy_event *event = await_progress(transfer);
        if (!event)
            return false;
        if (!buffer_append(&transfer->pending, event->data, event->size))
            return error_memory(&transfer->error);
    }
    if (size > 0)
        memcpy(bytes, buffer_front(&transfer->pending), size);
    buffer_consume(&transfer->pending, size);
    return true;
}

bool transfer_begin(struct transfer *transfer, jiffy_sandbox *sandbox,
                    enum transfer_direction direction, const char *const *arguments,
                    const jiffy_copy_options *given)
{
    *transfer = (struct transfer){
        .stream = {direction == TRANSFER_IN ? move_in : move_out, transfer},
        .direction = direction,
        .command = request_builtin(arguments),
        .unsafe_without = sandbox->unsafe_without,
    };
    jiffy_copy_options *options = &transfer->options;
    jiffy_command *command = &transfer->command;
    jiffy_error *error = &transfer->error;
    if (!error_check_options(options, sizeof(*options), given, error))
        return false;
    if (options->user && options->as_user)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "the user who makes a copy also owns it; leave out --user");
    if (options->size_limit == 0)
        options->size_limit = REQUEST_SIZE_LIMIT;
    if (options->timeout_ms)
        command->timeout_ms = options->timeout_ms;
    command->folder = options->folder;
    command->user = options->user;
    if (direction == TRANSFER_IN)
        command->flags |= JIFFY_COMMAND_INPUT | JIFFY_COMMAND_MAKE_FOLDER;
    request_act_as(command, options->as_user);
    return (transfer->process = jiffy_sandbox_spawn(sandbox, command, error));
}

static bool await_end(struct transfer *transfer)
{
    if (transfer->direction == TRANSFER_IN && !flush(transfer))
        return false;
    jiffy_process_close_input(transfer->process);
    const jiffy_event *event;
    while ((event = transfer_next(transfer, -1)) && event->size == 0 &&
           buffer_size(&transfer->pending) == 0)
        if (event->type == JIFFY_EVENT_EXIT)
            return true;
    return event && transfer_refuse(transfer);
}

static bool explain_failures(struct transfer *transfer)
{
    const struct tree_stream *stream = &transfer->stream;
    if (stream->error_number == EBADMSG)
        return transfer_refuse(transfer);
    if (stream->error_number == TAR_ERROR_DAMAGED)
        return error_set(&transfer->error, JIFFY_ERROR_DAMAGED, "%s", stream->failures.text);
    if (stream->error_number == E2BIG)
        return error_set(&transfer->error, JIFFY_ERROR_LIMIT,
                         "the copy is larger than its limit of %llu bytes; raise --copy-limit",
                         (unsigned long long)transfer->options.size_limit);
    error_set(&transfer->error,
              stream->error_number == ENOENT ? JIFFY_ERROR_NOT_FOUND : JIFFY_ERROR_SYSTEM,
              "on the host: %s", stream->failures.text);
    return error_blame(&transfer->error, stream->error_number);
}

static void give_note(const struct transfer *transfer)
{
    jiffy_error note; /* for its escaping */
    if (!transfer->options.on_note || !*transfer->stream.vanished.text)
        return;
    error_set(&note, JIFFY_OK, "the copy left out what vanished meanwhile: %s",
              transfer->stream.vanished.text);
    transfer->options.on_note(transfer->options.context, note.message);
}

bool transfer_finish(struct transfer *transfer, bool is_complete, jiffy_error *error)
{
    bool has_ended = is_complete && await_end(transfer);
    /* What ended the copy early says more than the entries that had failed before. */
    if (*transfer->stream.failures.text && transfer->error.code == JIFFY_OK)
        explain_failures(transfer);
    /* A receiver is not killed: the end of its input has it remove the file that it has begun. */
    if (!has_ended && transfer->process && transfer->direction == TRANSFER_OUT)
        jiffy_process_signal(transfer->process, SIGKILL);
    jiffy_process_close(transfer->process);
    buffer_free(&transfer->pending);
    give_note(transfer);
    return (has_ended && transfer->error.code == JIFFY_OK) || error_copy(error, &transfer->error);
}
