/* Watches a folder in a sandbox. Carries guest-controlled bytes. */
#include <stdlib.h>

#include "common/clock.h"
#include "common/error.h"
#include "host/library/agent/request.h"
#include "host/library/sandbox/sandbox.h"
#include "host/library/untrusted/changes.h"

struct jiffy_watch {
    jiffy_process *process;
    struct buffer records;
    bool has_begun;
    jiffy_watch_event event;
};

/* Leaves the event at JIFFY_WATCH_NONE if none has come by the deadline, or if that was the first.
 */
static bool take_record(jiffy_watch *watch, uint64_t deadline, jiffy_error *error)
{
    struct buffer *records = &watch->records;
    watch->event = (jiffy_watch_event){JIFFY_WATCH_NONE, ""};
    ssize_t size;
    while ((size = changes_take_event(buffer_front(records), buffer_size(records), &watch->event,
                                      error)) == 0) {
        const jiffy_event *event =
            jiffy_process_next(watch->process, clock_ms_until(deadline), error);
        if (!event || event->type == JIFFY_EVENT_NONE)
            return event != NULL;
        if (event->type != JIFFY_EVENT_OUTPUT && event->type != JIFFY_EVENT_STARTED)
            return error_set(error, JIFFY_ERROR_GUEST, "the guest has stopped watching the folder");
        if (event->size > 0 && !buffer_append(records, event->data, event->size))
            return error_memory(error);
    }
    if (size < 0)
        return false;
    buffer_consume(records, (size_t)size);
    bool is_in_order = watch->has_begun != (watch->event.kind == JIFFY_WATCH_NONE);
    watch->has_begun = true;
    return is_in_order || error_set(error, JIFFY_ERROR_GUEST,
                                    "the guest's agent garbled a watch; discard this sandbox");
}

jiffy_watch *jiffy_file_watch(jiffy_sandbox *sandbox, const char *path, uint32_t flags,
                              const jiffy_file_options *given, jiffy_error *error)
{
    jiffy_file_options options;
    if (!error_check_options(&options, sizeof(options), given, error) ||
        !error_check_flags(flags, JIFFY_WATCH_TREE, error))
        return NULL;
    jiffy_command command = request_stream(JIFFY_STRINGS("watch", path, flags ? "tree" : "top"));
    request_act_as(&command, options.as_user);
    jiffy_watch *watch = calloc(1, sizeof(*watch));
    if (!watch)
        error_memory(error);
    else if ((watch->process = jiffy_sandbox_spawn(sandbox, &command, error)) &&
             take_record(watch, clock_limit(REQUEST_TIMEOUT_MS), error) &&
             (watch->has_begun ||
              error_set(error, JIFFY_ERROR_LIMIT, "the guest did not watch '%s' in time", path)))
        return watch;
    jiffy_watch_close(watch);
    return NULL;
}

const jiffy_watch_event *jiffy_watch_next(jiffy_watch *watch, int timeout_ms, jiffy_error *error)
{
    return take_record(watch, clock_deadline(timeout_ms), error) ? &watch->event : NULL;
}

int jiffy_watch_fd(const jiffy_watch *watch)
{
    return jiffy_process_fd(watch->process);
}

void jiffy_watch_close(jiffy_watch *watch)
{
    if (!watch)
        return;
    jiffy_process_close(watch->process);
    buffer_free(&watch->records);
    free(watch);
}
