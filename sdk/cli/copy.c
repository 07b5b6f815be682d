/* jiffy cp, and the options --copy and --copy-out. */
#include "sdk/cli/copy.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"
#include "common/interruption.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/print/output.h"

static void print_note(void *context, const char *note)
{
    (void)context;
    output_note("%s", note);
}

jiffy_copy_options copy_options_of(const struct options *options)
{
    return JIFFY_OPTIONS(jiffy_copy_options, .folder = options->folder, .user = options->user,
                         .size_limit = options->copy_limit, .as_user = options->as_user,
                         .on_note = print_note, .exclude = options->excluded.items,
                         .flags = options->deletes ? JIFFY_COPY_DELETE : 0);
}

/* In SRC:DST, only the host's path may hold further colons. */
static bool copy_pair(jiffy_sandbox *sandbox, const char *pair, bool inward,
                      const struct options *options, jiffy_error *error)
{
    jiffy_copy_options rules = copy_options_of(options);
    const char *colon = inward ? strrchr(pair, ':') : strchr(pair, ':');
    char *source = output_need(strndup(pair, (size_t)(colon - pair)));
    bool copied =
        (inward ? jiffy_copy_in : jiffy_copy_out)(sandbox, source, colon + 1, &rules, error);
    free(source);
    return copied;
}

bool copy_all_in(jiffy_sandbox *sandbox, const struct options *options, jiffy_error *error)
{
    for (size_t i = 0; i < options->copies_in.count; i++)
        if (!copy_pair(sandbox, options->copies_in.items[i], true, options, error))
            return false;
    return true;
}

bool copy_all_out(jiffy_sandbox *sandbox, const struct options *options, jiffy_error *error)
{
    bool copied = true;
    for (size_t i = 0; i < options->copies_out.count; i++)
        copied &=
            copy_pair(sandbox, options->copies_out.items[i], false, options, copied ? error : NULL);
    return copied;
}

/* The length of the name in NAME:PATH, or 0. As in Docker, ./ marks a local path with a colon. */
static size_t sandbox_prefix(const char *operand)
{
    size_t length = strcspn(operand, ":/");
    return operand[length] == ':' && operand[0] != '.' ? length : 0;
}

static bool is_stream(const char *operand)
{
    return strcmp(operand, "-") == 0;
}

static bool check_operands(const char *source, const char *destination, bool prints_json,
                           jiffy_error *error)
{
    const char *problem = NULL;
    if ((sandbox_prefix(source) > 0) == (sandbox_prefix(destination) > 0))
        problem = "exactly one side of a copy must be in a sandbox; write it as NAME:PATH";
    else if (is_stream(destination) && prints_json)
        problem = "a tar stream and --json cannot share standard output; leave one out";
    else if ((is_stream(source) && isatty(STDIN_FILENO)) ||
             (is_stream(destination) && isatty(STDOUT_FILENO)))
        problem = "- stands for a tar stream, which is not for a terminal; use a pipe or a file";
    return !problem || error_set(error, JIFFY_ERROR_INVALID, "%s", problem);
}

static bool copy_in(jiffy_sandbox *sandbox, const char *source, const char *destination,
                    const jiffy_copy_options *rules, jiffy_error *error)
{
    return is_stream(source) ? jiffy_copy_in_tar(sandbox, STDIN_FILENO, destination, rules, error)
                             : jiffy_copy_in(sandbox, source, destination, rules, error);
}

static bool copy_out(jiffy_sandbox *sandbox, const char *source, const char *destination,
                     const jiffy_copy_options *rules, jiffy_error *error)
{
    return is_stream(destination) ? jiffy_copy_out_tar(sandbox, source, STDOUT_FILENO, rules, error)
                                  : jiffy_copy_out(sandbox, source, destination, rules, error);
}

int command_copy(const struct options *options)
{
    const char *source = options->operands.items[0], *destination = options->operands.items[1];
    size_t from = sandbox_prefix(source), to = sandbox_prefix(destination);
    jiffy_error error;
    if (!check_operands(source, destination, options->json, &error))
        return output_error(&error);

    jiffy_copy_options rules = copy_options_of(options);
    rules.timeout_ms = options->timeout_ms ? options->timeout_ms : JIFFY_FOREVER;
    char *name = output_need(from ? strndup(source, from) : strndup(destination, to));
    interruption_defer();
    jiffy_sandbox *sandbox = jiffy_kept_attach(name, &error);
    bool copied =
        sandbox && (from ? copy_out(sandbox, source + from + 1, destination, &rules, &error)
                         : copy_in(sandbox, source, destination + to + 1, &rules, &error));
    jiffy_sandbox_close(sandbox);
    if (copied && options->json)
        output_json(json_pack("{ss}", "name", name));
    free(name);
    return copied ? 0 : output_error(&error);
}
