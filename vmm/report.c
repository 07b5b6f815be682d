/* What the monitor tells libjiffy, its last word included. */
#include "vmm/report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jailer/handshake.h"

struct control_status report_status;

void report_send(enum control_outcome outcome, int error_number, const char *text, size_t size)
{
    struct control_report report;
    memset(&report, 0, offsetof(struct control_report, text));
    report.outcome = outcome;
    report.error_number = error_number;
    report.status = report_status;
    memcpy(report.text, text, size);
    if (write(JAILED_SOCKET, &report, offsetof(struct control_report, text) + size) < 0)
        _exit(EXIT_FAILURE); /* nobody is left to serve */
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
    if (!handshake_is_done())
        handshake_need(done, action);
    else if (!done)
        report_fatal(CONTROL_FAILED, errno, "cannot %s", action);
}
