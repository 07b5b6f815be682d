/* Puts the end of a VM into words. */
#pragma once

#include "host/library/untrusted/report.h"
#include "sdk/include/jiffy.h"

/* `subject` names the snapshot or the kernel that it ran, or is empty for a trial clone. */
void ending_explain(const struct report *last, const char *subject, jiffy_error *error);

/* For a monitor that ended without a word. `signal` is 0 if it is unknown. */
void ending_explain_signal(int signal, jiffy_error *error);

/* Says that the guest did `what`, and quotes the most telling line of its console. */
void ending_with_console(const char *what, const struct report *report, jiffy_error *error);
