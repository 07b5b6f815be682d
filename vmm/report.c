/* What the monitor tells libjiffy, its last word included. */
#include "vmm/report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct control_status report_status;

uint64_t report_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static void send_report(enum control_outcome outcome, int error_number, uint32_t layer,
                        const char *text, size_t size)
{
    struct control_report report;
    memset(&report, 0, offsetof(struct control_report, text));
    report.outcome = outcome;
    report.error_number = error_number;
    report.layer = layer;
    report.status = report_status;
    memcpy(report.text, text, size);
    if (write(CONTROL_FD, &report, offsetof(struct control_report, text) + size) < 0)
        _exit(EXIT_FAILURE); /* nobody is left to serve */
}

void report_send(enum control_outcome outcome, int error_number, const char *text, size_t size)
{
    send_report(outcome, error_number, 0, text, size);
}

void report_fatal(enum control_outcome outcome, int error_number, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    report_send(outcome, error_number, text, strlen(text));
    _exit(EXIT_FAILURE);
}

void report_unless(int done, const char *action)
{
    if (!done)
        report_fatal(CONTROL_FAILED, errno, "cannot %s", action);
}

void report_jail(uint32_t failed_layer)
{
    if (failed_layer == 0)
        return;
    send_report(CONTROL_NO_JAIL, errno, failed_layer, "", 0);
    _exit(EXIT_FAILURE);
}
