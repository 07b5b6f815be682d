/* What the monitor tells libjiffy, its last word included. Any thread may end the process. */
#pragma once

#include <stddef.h>

#include "common/wire/control.h"

/* Goes along with every report. Only the first thread changes it. */
extern struct control_status report_status;

void report_send(enum control_outcome outcome, int error_number, const char *text, size_t size);

__attribute__((format(printf, 3, 4))) _Noreturn void
report_fatal(enum control_outcome outcome, int error_number, const char *format, ...);

/* Ends the process with errno, unless `done`. `action` completes "cannot ...". */
void report_unless(int done, const char *action);
