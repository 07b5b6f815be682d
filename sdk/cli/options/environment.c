/* A command's variables, from --env-file and -e. Files are read as Docker reads them. */
#include "sdk/cli/options/environment.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/wire/agent.h"
#include "sdk/cli/options/values.h"
#include "sdk/cli/print/output.h"

#define FILE_SIZE_MAX AGENT_REQUEST_MAX
#define BLANKS " \t"
#define UTF8_MARK "\xef\xbb\xbf"

/* A name alone passes the caller's own variable on, if there is one. */
static void add(struct option_list *list, const char *text)
{
    const char *own = strchr(text, '=') ? NULL : getenv(text);
    char *setting = NULL;
    if (!strchr(text, '=') && !own)
        return;
    if (asprintf(&setting, "%s%s%s", text, own ? "=" : "", own ? own : "") < 0)
        setting = NULL;
    value_append(list, output_need(setting));
}

/* Which is what Windows PowerShell writes. Returns the new size, or -1. */
static ssize_t convert_utf16(char **text, size_t size)
{
    size_t room = 2 * size;
    char *result = output_need(malloc(room + 1)), *input = *text, *output = result;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    bool is_open = (intptr_t)converter != -1;
    bool converted = is_open && iconv(converter, &input, &size, &output, &room) != (size_t)-1;
    if (is_open)
        iconv_close(converter);
    free(*text);
    *text = result;
    return converted ? output - result : -1;
}

/* Free `text` in any case. */
static bool read_text(const char *path, char **text, jiffy_error *error)
{
    *text = output_need(calloc(1, FILE_SIZE_MAX + 2));
    FILE *file = fopen(path, "re");
    ssize_t size = file ? (ssize_t)fread(*text, 1, FILE_SIZE_MAX + 1, file) : 0;
    bool is_read = file && !ferror(file);
    if (!is_read)
        error_system(error, "cannot read the file of variables %s", path);
    if (file)
        fclose(file);
    if (!is_read)
        return false;
    if (size <= FILE_SIZE_MAX &&
        (memcmp(*text, "\xff\xfe", 2) == 0 || memcmp(*text, "\xfe\xff", 2) == 0))
        size = convert_utf16(text, (size_t)size);
    if (size < 0 || size > FILE_SIZE_MAX || memchr(*text, '\0', (size_t)size))
        return error_set(
            error, JIFFY_ERROR_INVALID,
            "%s is not text of up to %d MiB; save it as UTF-8, with NAME=VALUE in each "
            "line",
            path, FILE_SIZE_MAX >> 20);
    (*text)[size] = '\0';
    return true;
}

static char *skip(char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : text;
}

/* A value is all that follows the equals sign, with any quotes and blanks. */
static bool add_line(struct option_list *list, char *line)
{
    line = skip(line, UTF8_MARK);
    line = skip(line + strspn(line, BLANKS), "export ");
    line += strspn(line, BLANKS);
    if (!*line || *line == '#')
        return true;
    size_t length = strcspn(line, "=" BLANKS);
    if (!line[length + strspn(line + length, BLANKS)])
        line[length] = '\0';
    if (length == 0 || (line[length] && line[length] != '='))
        return false;
    add(list, line);
    return true;
}

/* What a shell or a .env library would take off, and Docker does not. */
static const char *find_surprise(const char *line)
{
    const char *equals = strchr(line, '=');
    if (!equals || memchr(line, '#', (size_t)(equals - line)))
        return NULL;
    const char *value = equals + 1;
    if (strstr(value, " #") || strstr(value, "\t#"))
        return "its # and what follows";
    bool is_quoted = (*value == '"' || *value == '\'') && strchr(value + 1, *value);
    return is_quoted ? "its quotes" : NULL;
}

/* Without the value, which may be a secret. */
static bool warn_of_surprise(const char *line, unsigned number, const char *path)
{
    jiffy_error warning;
    const char *surprise = find_surprise(line);
    if (surprise) {
        error_set(&warning, JIFFY_OK, "the value in line %u of %s keeps %s, as in Docker", number,
                  path, surprise);
        output_note("%s", warning.message);
    }
    return surprise != NULL;
}

static bool add_file(struct option_list *list, const char *path, jiffy_error *error)
{
    char *text;
    bool added = read_text(path, &text, error);
    bool has_warned = false;
    unsigned number = 1;
    for (char *line = text, *next; added && *line; line = next, number++) {
        char *end = line + strcspn(line, "\r\n");
        next = *end == '\r' ? skip(end + 1, "\n") : skip(end, "\n");
        *end = '\0';
        has_warned = has_warned || warn_of_surprise(line, number, path);
        added = add_line(list, line) ||
                error_set(error, JIFFY_ERROR_INVALID,
                          "line %u of %s is malformed; write NAME=VALUE, with no blank in or after "
                          "the name",
                          number, path);
    }
    free(text);
    return added;
}

/* Moves what was typed into `list`, and blots its values out of the command line, which ps shows.
 */
static void take_typed(struct option_list typed, struct option_list *list)
{
    for (size_t i = 0; i < typed.count; i++) {
        add(list, typed.items[i]);
        char *equals = strchrnul(typed.items[i], '=');
        if (*equals)
            memset(equals + 1, '.', strlen(equals + 1));
    }
    free(typed.items);
}

static struct option_list empty_out(struct option_list *list)
{
    struct option_list typed = *list;
    *list = (struct option_list){0};
    return typed;
}

bool environment_complete(struct options *options, jiffy_error *error)
{
    struct option_list typed = empty_out(&options->environment);
    bool complete = true;
    for (size_t i = 0; complete && i < options->environment_files.count; i++)
        complete = add_file(&options->environment, options->environment_files.items[i], error);
    take_typed(typed, &options->environment);
    take_typed(empty_out(&options->default_environment), &options->default_environment);
    take_typed(empty_out(&options->build_arguments), &options->build_arguments);
    return complete;
}
