/* A monitor's reports, and the console in them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/wire/control.h"

#define REPORT_QUOTE_SIZE 240

/* Its outcome is CONTROL_OUTCOMES for what was no report: libc's last words come the same way. */
struct report {
    struct control_report fields;
    size_t text_size;
};

/* False, with `report` unchanged, if the message is too short to be one. */
bool report_parse(struct report *report, const void *message, size_t size);

/* The most telling line of a console, safe to show. */
void report_quote_console(const struct report *report, char quote[REPORT_QUOTE_SIZE]);
