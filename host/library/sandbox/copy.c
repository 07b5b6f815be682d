/* Copies trees into and out of a sandbox. */
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "common/buffer.h"
#include "common/error.h"
#include "common/wire/agent.h"
#include "common/wire/tree.h"
#include "host/library/agent/request.h"
#include "host/library/sandbox/receiver.h"
#include "host/library/sandbox/sandbox.h"

struct copy {
    struct tree_stream stream;
    jiffy_copy_options options;
    jiffy_command command;
    jiffy_process *process;
    uint32_t unsafe_without;
    jiffy_error *error;
    struct buffer pending; /* on its way in, or out */
};

static bool begin(struct copy *copy, jiffy_sandbox *sandbox, const char *const *arguments,
                  uint32_t flags, const jiffy_copy_options *options, jiffy_error *error)
{
    *copy = (struct copy){.stream.context = copy,
                          .command = request_builtin(arguments),
                          .unsafe_without = sandbox->unsafe_without,
                          .error = error};
    if (!error_check_options(&copy->options, sizeof(copy->options), options, error))
        return false;
    if (copy->options.size_limit == 0)
        copy->options.size_limit = REQUEST_SIZE_LIMIT;
    if (copy->options.timeout_ms)
        copy->command.timeout_ms = copy->options.timeout_ms;
    copy->command.folder = copy->options.folder;
    copy->command.user = copy->options.user;
    copy->command.flags |= flags;
    return (copy->process = jiffy_sandbox_spawn(sandbox, &copy->command, error));
}

static bool out_of_step(const struct copy *copy)
{
    return error_set(copy->error, JIFFY_ERROR_GUEST,
                     "the guest's agent garbled a copy; discard this sandbox");
}

/* Takes one event of a copy that is not yet complete. */
static const jiffy_event *await_progress(struct copy *copy)
{
    const jiffy_event *event = jiffy_process_next(copy->process, -1, copy->error);
    if (!event || (event->type != JIFFY_EVENT_EXIT && event->type != JIFFY_EVENT_ERRORS))
        return event;
    if (!event->result || request_check_builtin(&copy->command, event->result, copy->error))
        out_of_step(copy);
    return NULL;
}

static bool await_end(struct copy *copy)
{
    const jiffy_event *event;
    while ((event = jiffy_process_next(copy->process, -1, copy->error)) && event->size == 0)
        if (event->type == JIFFY_EVENT_EXIT)
            return request_check_builtin(&copy->command, event->result, copy->error);
    return event && out_of_step(copy);
}

static bool explain_failure(const struct copy *copy)
{
    const struct tree_stream *stream = &copy->stream;
    if (stream->error_number == EBADMSG)
        return out_of_step(copy);
    if (stream->error_number == E2BIG)
        return error_set(copy->error, JIFFY_ERROR_LIMIT,
                         "the copy is larger than its limit of %llu bytes; raise --copy-limit",
                         (unsigned long long)copy->options.size_limit);
    error_set(copy->error,
              stream->error_number == ENOENT ? JIFFY_ERROR_NOT_FOUND : JIFFY_ERROR_SYSTEM,
              "on the host: %s", stream->failure);
    return error_blame(copy->error, stream->error_number);
}

static bool finish(struct copy *copy, bool moved)
{
    if (*copy->stream.failure)
        explain_failure(copy);
    bool done = moved && await_end(copy);
    if (!done && copy->process)
        jiffy_process_signal(copy->process, SIGKILL);
    jiffy_process_close(copy->process);
    buffer_free(&copy->pending);
    return done;
}

static bool flush(struct copy *copy)
{
    struct buffer *pending = &copy->pending;
    for (;;) {
        buffer_consume(pending, jiffy_process_write(copy->process, buffer_front(pending),
                                                    buffer_size(pending)));
        if (buffer_size(pending) == 0)
            return true;
        const jiffy_event *event = await_progress(copy);
        if (!event || event->size > 0)
            return event && out_of_step(copy);
    }
}

static bool move_in(void *context, void *bytes, size_t size)
{
    struct copy *copy = context;
    return (buffer_append(&copy->pending, bytes, size) || error_memory(copy->error)) &&
           (buffer_size(&copy->pending) < AGENT_DATA_MAX || flush(copy));
}

static bool move_out(void *context, void *bytes, size_t size)
{
    struct copy *copy = context;
    while (buffer_size(&copy->pending) < size) {
        const jiffy_event *event = await_progress(copy);
        if (!event || (!buffer_append(&copy->pending, event->data, event->size) &&
                       !error_memory(copy->error)))
            return false;
    }
    if (size > 0)
        memcpy(bytes, buffer_front(&copy->pending), size);
    buffer_consume(&copy->pending, size);
    return true;
}

bool jiffy_copy_in(jiffy_sandbox *sandbox, const char *source, const char *destination,
                   const jiffy_copy_options *options, jiffy_error *error)
{
    /* The guest needs only the source's last name, and learns nothing of the host's folders. */
    size_t end = strlen(source);
    while (end > 0 && source[end - 1] == '/')
        end--;
    const char *slash = memrchr(source, '/', end);
    const char *const *arguments =
        JIFFY_STRINGS("receive", slash ? slash + 1 : source, destination);

    struct copy copy;
    bool moved = begin(&copy, sandbox, arguments, JIFFY_COMMAND_INPUT | JIFFY_COMMAND_MAKE_FOLDER,
                       options, error);
    copy.stream.move = move_in;
    moved = moved && tree_send(&copy.stream, source) && flush(&copy);
    if (moved)
        jiffy_process_close_input(copy.process);
    return finish(&copy, moved);
}

static bool fill_in_jail(struct tree_stream *stream, int folder, const struct tree_rules *rules)
{
    struct copy *copy = stream->context;
    struct receiver_order order = {
        .process = copy->process,
        .command = &copy->command,
        .received = &copy->pending,
        .folder = folder,
        .rules = rules,
        .unsafe_without = copy->unsafe_without,
    };
    return receiver_run(&order, stream, copy->error);
}

bool jiffy_copy_out(jiffy_sandbox *sandbox, const char *source, const char *destination,
                    const jiffy_copy_options *options, jiffy_error *error)
{
    const char *const *arguments = JIFFY_STRINGS("send", source);
    struct copy copy;
    bool moved = begin(&copy, sandbox, arguments, 0, options, error);
    struct tree_rules rules = {copy.options.size_limit, ACCESSPERMS, (uid_t)-1, (gid_t)-1};
    copy.stream.move = move_out;
    moved = moved && tree_receive(&copy.stream, source, destination, &rules, fill_in_jail) &&
            (buffer_size(&copy.pending) == 0 || out_of_step(&copy));
    return finish(&copy, moved);
}
