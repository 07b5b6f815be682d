/* A monitor's reports, and the console in them. */
#include "host/library/untrusted/report.h"

#include <string.h>
#include <sys/param.h>

#include "common/text.h"

#define FIXED_SIZE offsetof(struct control_report, text)

bool report_parse(struct report *report, const void *message, size_t size)
{
    if (size < FIXED_SIZE || size > sizeof(report->fields))
        return false;
    memcpy(&report->fields, message, size);
    report->text_size = size - FIXED_SIZE;
    if (report->fields.outcome >= CONTROL_OUTCOMES) {
        report->fields.outcome = CONTROL_OUTCOMES;
        report->text_size = MIN(size, sizeof(report->fields.text));
        memcpy(report->fields.text, message, report->text_size);
    }
    return true;
}

static bool is_line_end(char byte)
{
    return byte == '\n' || byte == '\r';
}

/* The agent's complaint explains the panic that follows it, and a panic the lines after it. */
static size_t find_telling_line(const char *console, size_t size)
{
    static const char *const marks[] = {"jiffy-agent: cannot reach", "jiffy-agent: cannot reseed",
                                        "Kernel panic - "};
    for (size_t i = 0; i < sizeof(marks) / sizeof(*marks); i++) {
        const char *found = memmem(console, size, marks[i], strlen(marks[i]));
        if (found)
            return (size_t)(found - console);
    }
    while (size > 0 && is_line_end(console[size - 1]))
        size--;
    while (size > 0 && !is_line_end(console[size - 1]))
        size--;
    return size;
}

void report_quote_console(const struct report *report, char quote[REPORT_QUOTE_SIZE])
{
    const char *console = report->fields.text;
    size_t start = find_telling_line(console, report->text_size), end = start;
    while (end < report->text_size && !is_line_end(console[end]))
        end++;
    text_escape(quote, REPORT_QUOTE_SIZE, console + start, end - start);
}
