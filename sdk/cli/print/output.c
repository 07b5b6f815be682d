/* What the command prints. Carries guest-controlled text, and escapes it. */
#include "sdk/cli/print/output.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/text.h"

#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%"
#define TEXT_SIZE 32

static char **command_line;
static bool as_json;

void output_init(char **arguments, bool json)
{
    command_line = arguments;
    as_json = json;
}

void *output_need(void *allocated)
{
    if (!allocated) {
        fputs("jiffy: out of memory\n", stderr);
        exit(OUTPUT_EXIT_FAILED);
    }
    return allocated;
}

/* So that the line can be pasted into a shell, and stays one line. */
static void print_quoted(FILE *stream, const char *word)
{
    char line[4096];
    text_escape(line, sizeof(line), word, strlen(word));
    bool is_plain = strcmp(line, word) == 0;
    if (*word && strspn(word, SHELL_SAFE) == strlen(word)) {
        fprintf(stream, " %s", word);
        return;
    }
    fputs(is_plain ? " '" : " $'", stream);
    for (const unsigned char *byte = (const unsigned char *)word; *byte; byte++) {
        if (is_plain && *byte == '\'')
            fputs("'\\''", stream);
        else if (!is_plain && (*byte < ' ' || *byte > '~' || *byte == '\'' || *byte == '\\'))
            fprintf(stream, "\\x%02x", *byte);
        else
            fputc(*byte, stream);
    }
    fputc('\'', stream);
}

int output_error(const jiffy_error *error)
{
    char *message = NULL;
    size_t size;
    FILE *stream = output_need(open_memstream(&message, &size));
    fputs(error->message, stream);
    if (error->code == JIFFY_ERROR_NO_KVM) {
        fputs(": jiffy emulate -- jiffy", stream);
        for (char **word = command_line + 1; *word; word++)
            print_quoted(stream, *word);
    }
    fclose(stream);

    if (as_json)
        output_json(json_pack("{s{ssss}}", "error", "code", jiffy_code_name(error->code), "message",
                              output_need(message)));
    else
        fprintf(stderr, "jiffy: %s\n", (char *)output_need(message));
    free(message);
    return OUTPUT_EXIT_FAILED;
}

json_t *output_describe_error(const jiffy_error *error)
{
    return json_pack("{ssss}", "code", jiffy_code_name(error->code), "message", error->message);
}

void output_name(const char *name)
{
    if (as_json)
        output_json(json_pack("{ss}", "name", name));
    else
        puts(name);
}

bool output_done(const char *name)
{
    if (as_json)
        output_name(name);
    return true;
}

void output_note(const char *format, ...)
{
    char raw[1024], line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    text_escape(line, sizeof(line), raw, strlen(raw));
    fprintf(stderr, "jiffy: %s\n", line);
}

void output_progress(void *context, const char *step)
{
    (void)context;
    output_note("%s", step);
}

void output_step_event(void *context, const jiffy_event *event)
{
    (void)context;
    if (event->size > 0)
        fwrite(event->data, 1, event->size, stderr);
}

void output_add_text(json_t *object, const char *name, const char *text)
{
    json_object_set_new(object, name, output_need(json_string(text)));
}

void output_add_number(json_t *object, const char *name, uint64_t number)
{
    json_object_set_new(object, name, output_need(json_integer((json_int_t)number)));
}

/* In ASCII, so that no byte from a guest can reach a terminal as a control character. */
void output_json(json_t *value)
{
    json_dumpf(output_need(value), stdout, JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(value);
}

static char *next_text(void)
{
    static char texts[8][TEXT_SIZE];
    static unsigned used;
    return texts[used++ % (sizeof(texts) / sizeof(*texts))];
}

const char *output_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    double value = (double)bytes;
    for (; value >= 1024 && unit + 1 < sizeof(units) / sizeof(*units); unit++)
        value /= 1024;
    char *text = next_text();
    snprintf(text, TEXT_SIZE, "%.*f %s", value != (double)(uint64_t)value, value, units[unit]);
    return text;
}

const char *output_time(uint64_t seconds)
{
    char *text = next_text();
    struct tm parts;
    if (!localtime_r(&(time_t){(time_t)seconds}, &parts) ||
        !strftime(text, TEXT_SIZE, "%Y-%m-%d %H:%M", &parts))
        return "unknown";
    return text;
}
