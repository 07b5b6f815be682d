/* Runs a process and keeps its output, up to a limit. Carries guest-controlled bytes. */
#include <stdlib.h>

#include "common/clock.h"
#include "common/error.h"
#include "host/library/agent/process.h"

struct collected {
    jiffy_result result; /* first, so that jiffy_result_free finds the rest */
    struct buffer output, errors;
    bool truncated;
};

static bool keep(struct collected *collected, const jiffy_event *event, size_t limit)
{
    if (event->type != JIFFY_EVENT_OUTPUT && event->type != JIFFY_EVENT_ERRORS)
        return true;
    struct buffer *stream =
        event->type == JIFFY_EVENT_OUTPUT ? &collected->output : &collected->errors;
    return buffer_append_within(stream, event->data, event->size, limit, &collected->truncated);
}

static bool seal(struct collected *collected, const jiffy_result *ending)
{
    jiffy_result *result = &collected->result;
    *result = *ending;
    result->truncated |= collected->truncated;
    result->output_size = buffer_size(&collected->output);
    result->errors_size = buffer_size(&collected->errors);
    if (!buffer_append_string(&collected->output, "") ||
        !buffer_append_string(&collected->errors, ""))
        return false;
    result->output = buffer_front(&collected->output);
    result->errors = buffer_front(&collected->errors);
    return true;
}

bool process_explain_running(jiffy_error *error)
{
    return error_set(error, JIFFY_ERROR_LIMIT, "the process is still running; wait for it again");
}

static const jiffy_event *next_event(jiffy_process *process, uint64_t deadline, jiffy_error *error)
{
    if (!deadline || clock_now() < deadline)
        return jiffy_process_next(process, deadline ? clock_ms_until(deadline) : -1, error);
    process_explain_running(error);
    return NULL;
}

jiffy_result *process_collect(jiffy_process *process, const struct process_collection *plan,
                              jiffy_error *error)
{
    struct collected *collected = calloc(1, sizeof(*collected));
    bool has_memory = collected != NULL;
    for (size_t written = 0; has_memory;) {
        if (written < plan->input_size) {
            written += jiffy_process_write(process, (const char *)plan->input + written,
                                           plan->input_size - written);
            if (written == plan->input_size && !plan->holds_input)
                jiffy_process_close_input(process);
        }
        const jiffy_event *event = next_event(process, plan->deadline, error);
        if (!event)
            break;
        if (plan->observe)
            plan->observe(plan->context, event);
        if (event->type != JIFFY_EVENT_EXIT)
            has_memory = keep(collected, event, process_output_limit(process));
        else if ((has_memory = seal(collected, event->result)))
            return &collected->result;
    }
    if (!has_memory)
        error_memory(error);
    jiffy_result_free((jiffy_result *)collected);
    return NULL;
}

jiffy_result *jiffy_process_wait(jiffy_process *process, jiffy_error *error)
{
    return process_collect(process, &(struct process_collection){0}, error);
}

void jiffy_result_free(jiffy_result *result)
{
    struct collected *collected = (struct collected *)result;
    if (!collected)
        return;
    buffer_free(&collected->output);
    buffer_free(&collected->errors);
    free(collected);
}
