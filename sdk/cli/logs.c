/* jiffy logs. Carries guest-controlled bytes. */
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "sdk/cli/commands.h"
#include "sdk/cli/print/encode.h"
#include "sdk/cli/print/output.h"

#define POLL_MS 250

static void show(const char *bytes, size_t size, const struct options *options)
{
    if (options->json) {
        json_t *object = output_need(json_object());
        encode_json(object, "log", bytes, size);
        output_json(object);
    } else {
        encode_log(bytes, size);
    }
    fflush(stdout);
}

static bool follow_output(jiffy_sandbox *sandbox, const struct options *options, jiffy_error *error)
{
    jiffy_process *process = jiffy_sandbox_follow_log(sandbox, error);
    const jiffy_event *event = NULL;
    while (process && !ferror(stdout) && (event = jiffy_process_next(process, -1, error)) &&
           event->type != JIFFY_EVENT_EXIT) {
        if (event->type == JIFFY_EVENT_OUTPUT)
            show(event->data, event->size, options);
        else if (event->type == JIFFY_EVENT_ERRORS)
            output_note("some of the log was overwritten before it could be shown");
    }
    jiffy_process_close(process);
    return event != NULL;
}

/* Each reading is the end of a longer log. Returns how much of the later one the earlier had. */
static size_t count_seen(const char *earlier, size_t earlier_size, const char *later, size_t size)
{
    size_t count = MIN(earlier_size, size);
    while (count > 0 && memcmp(earlier + earlier_size - count, later, count) != 0)
        count--;
    return count;
}

static bool show_log(jiffy_sandbox *sandbox, const struct options *options, jiffy_error *error)
{
    jiffy_log which = options->net       ? JIFFY_LOG_NETWORK
                      : options->console ? JIFFY_LOG_CONSOLE
                                         : JIFFY_LOG_OUTPUT;
    if (options->follows && which == JIFFY_LOG_OUTPUT)
        return follow_output(sandbox, options, error);
    size_t size, earlier_size = 0;
    char *log, *earlier = NULL;
    while ((log = jiffy_sandbox_log(sandbox, which, &size, error))) {
        size_t seen = earlier ? count_seen(earlier, earlier_size, log, size) : 0;
        if (!earlier || seen < size)
            show(log + seen, size - seen, options);
        jiffy_free(earlier);
        earlier = log;
        earlier_size = size;
        if (!options->follows || ferror(stdout))
            break;
        if (poll(&(struct pollfd){jiffy_sandbox_fd(sandbox), POLLIN, 0}, 1, POLL_MS) > 0 &&
            !jiffy_sandbox_check(sandbox, error)) {
            log = NULL;
            break;
        }
    }
    jiffy_free(earlier);
    return log != NULL;
}

/* As in Docker, following ends quietly with the sandbox. */
static bool show_until_end(jiffy_sandbox *sandbox, const struct options *options,
                           jiffy_error *error)
{
    jiffy_statistics figures = JIFFY_OPTIONS(jiffy_statistics);
    if (options->follows && (!jiffy_sandbox_statistics(sandbox, &figures, error) ||
                             (figures.hibernated && !jiffy_sandbox_resume(sandbox, error))))
        return false;
    jiffy_error ending;
    return show_log(sandbox, options, error) ||
           (options->follows && !jiffy_sandbox_check(sandbox, &ending) &&
            ending.code == JIFFY_ERROR_STATE);
}

int command_logs(const struct options *options)
{
    return command_in_sandbox(options, show_until_end);
}
