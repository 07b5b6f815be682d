/* The stream of one copy, to or from the guest's agent. Carries guest-controlled bytes. */
#include "host/library/copy/transfer.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "common/error.h"
#include "common/wire/agent.h"
#include "common/wire/files/tar.h"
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

static bool take_patterns(struct transfer *transfer)
{
    const char *const *patterns = transfer->options.exclude;
    size_t count = 0;
    while (patterns && patterns[count])
        count++;
    transfer->stream.excluded = &transfer->excluded;
    return (count <= TRANSFER_PATTERNS_MAX && tree_patterns_take(&transfer->excluded, patterns)) ||
           error_set(&transfer->error, JIFFY_ERROR_INVALID,
                     "a copy takes %d patterns to exclude, and %zu bytes of them, at most",
                     TRANSFER_PATTERNS_MAX, sizeof(transfer->excluded.text));
}

bool transfer_prepare(struct transfer *transfer, enum transfer_direction direction,
                      const jiffy_copy_options *given)
{
    *transfer = (struct transfer){
        .stream = {direction == TRANSFER_IN ? move_in : move_out, transfer},
        .direction = direction,
    };
    jiffy_copy_options *options = &transfer->options;
    jiffy_error *error = &transfer->error;
    if (!error_check_options(options, sizeof(*options), given, error))
        return false;
    if (options->user && options->as_user)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "the user who makes a copy also owns it; leave out --user");
    if (!error_check_flags(options->flags, JIFFY_COPY_DELETE | JIFFY_COPY_EXACT, error))
        return false;
    if (options->size_limit == 0)
        options->size_limit = REQUEST_SIZE_LIMIT;
    return take_patterns(transfer);
}

const jiffy_command *transfer_command(struct transfer *transfer, const char *const *arguments)
{
    const jiffy_copy_options *options = &transfer->options;
    const char **next = transfer->arguments;
    while (*arguments)
        *next++ = *arguments++;
    for (const char *pattern = transfer->excluded.text; *pattern; pattern += strlen(pattern) + 1)
        *next++ = pattern;

    jiffy_command *command = &transfer->command;
    *command = request_builtin(transfer->arguments);
    if (options->timeout_ms)
        command->timeout_ms = options->timeout_ms;
    command->folder = options->folder;
    command->user = options->user;
    if (transfer->direction == TRANSFER_IN)
        command->flags |= JIFFY_COMMAND_INPUT | JIFFY_COMMAND_MAKE_FOLDER;
    request_act_as(command, options->as_user);
    return command;
}

bool transfer_begin(struct transfer *transfer, jiffy_sandbox *sandbox, const char *const *arguments)
{
    transfer->unsafe_without = sandbox->unsafe_without;
    return (transfer->process = jiffy_sandbox_spawn(sandbox, transfer_command(transfer, arguments),
                                                    &transfer->error));
}

struct tree_rules transfer_rules(const struct transfer *transfer)
{
    return (struct tree_rules){
        .size_max = transfer->options.size_limit,
        .mode_mask = ACCESSPERMS,
        .uid = (uid_t)-1,
        .gid = (gid_t)-1,
        .mirrors = transfer->options.flags & JIFFY_COPY_DELETE,
        .guarding = TREE_WARNS,
        .excluded = transfer->excluded,
    };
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

static void give_note(const struct transfer *transfer, const char *what,
                      const struct tree_list *names)
{
    jiffy_error note; /* for its escaping */
    if (!transfer->options.on_note || !*names->text)
        return;
    error_set(&note, JIFFY_OK, "%s: %s", what, names->text);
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
    give_note(transfer, "the copy left out what vanished meanwhile", &transfer->stream.vanished);
    give_note(transfer,
              transfer->skips_guarded ? "left out what could have git run programs on the host"
                                      : "the copy has what can make git run programs on the host; "
                                        "read it before you use git there",
              &transfer->stream.guarded);
    return (has_ended && transfer->error.code == JIFFY_OK) || error_copy(error, &transfer->error);
}
