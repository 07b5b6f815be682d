/* What the importer tells libjiffy. */
#include "host/helpers/import/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"

#define PROGRESS_INTERVAL_MS 2000

static const char *subject;
static char step[256];
static uint64_t step_total, next_progress;

void report_init(const char *source)
{
    subject = source;
}

/* This is also how it learns that its caller has gone. */
static void deliver(const jiffy_error *message)
{
    if (write(STDOUT_FILENO, message, sizeof(*message)) < 0 || message->code != JIFFY_OK)
        _exit(EXIT_FAILURE);
}

void report_failure(jiffy_code code, const char *format, ...)
{
    jiffy_error error;
    char reason[sizeof(error.message)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof(reason), format, arguments);
    va_end(arguments);
    error_set(&error, code, "cannot import %.300s: %s", subject, reason);
    deliver(&error);
    abort();
}

void report_unless(bool succeeded, const char *action)
{
    jiffy_error error;
    if (!succeeded && !error_system(&error, "cannot %s", action))
        deliver(&error);
}

void *report_need(void *allocated)
{
    if (!allocated)
        report_failure(JIFFY_ERROR_SYSTEM, "out of memory");
    return allocated;
}

static void announce(const char *detail)
{
    jiffy_error message;
    error_set(&message, JIFFY_OK, "%s%s", step, detail);
    deliver(&message);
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
    deliver(&(jiffy_error){0});
    _exit(EXIT_SUCCESS);
}
