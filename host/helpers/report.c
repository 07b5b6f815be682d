/* What a helper tells its caller. */
#include "host/helpers/report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/wire/jailed.h"

#define PROGRESS_INTERVAL_MS 2000

static char step[TREE_TEXT_SIZE];
static uint64_t step_total, next_progress;

/* This is also how it learns that its caller has gone. */
void report_send(const struct job_message *message)
{
    if (write(JAILED_SOCKET, message, sizeof(*message)) < 0 || message->kind == JOB_FAILED)
        _exit(EXIT_FAILURE);
}

void report_failure(jiffy_code code, const char *format, ...)
{
    struct job_message message = {JOB_FAILED, code};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message.text, sizeof(message.text), format, arguments);
    va_end(arguments);
    report_send(&message);
    abort();
}

void report_unless(bool succeeded, const char *action)
{
    jiffy_error error;
    if (!succeeded && !error_system(&error, "cannot %s", action))
        report_failure(error.code, "%s", error.message);
}

void *report_need(void *allocated)
{
    if (!allocated)
        report_failure(JIFFY_ERROR_SYSTEM, "out of memory");
    return allocated;
}

static void announce(const char *detail)
{
    struct job_message message = {JOB_STEP};
    snprintf(message.text, sizeof(message.text), "%s%s", step, detail);
    report_send(&message);
    next_progress = clock_deadline(PROGRESS_INTERVAL_MS);
}

void report_step(uint64_t total, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(step, sizeof(step), format, arguments);
    va_end(arguments);
    step_total = total;
    announce("");
}

void report_progress(uint64_t done)
{
    if (clock_now() < next_progress)
        return;
    char detail[32];
    if (step_total > 0)
        snprintf(detail, sizeof(detail), ": %u%%", (unsigned)(done * 100 / step_total));
    else
        snprintf(detail, sizeof(detail), ": %u MiB", (unsigned)(done >> 20));
    announce(detail);
}

void report_success(void)
{
    report_send(&(struct job_message){JOB_DONE});
    _exit(EXIT_SUCCESS);
}

void report_tree(const struct tree_stream *stream, bool is_complete)
{
    if (is_complete && !*stream->failures.text)
        report_success();
    struct job_message failure = {JOB_FAILED};
    failure.error_number = *stream->failures.text ? stream->error_number : EBADMSG;
    snprintf(failure.text, sizeof(failure.text), "%s", stream->failures.text);
    report_send(&failure);
    abort();
}
