/* jiffy diff: what a guest has changed in an overlay. Carries guest-controlled names. */
#include <limits.h>
#include <string.h>

#include "common/interruption.h"
#include "common/text.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/copy.h"
#include "sdk/cli/print/encode.h"
#include "sdk/cli/print/output.h"

static const struct {
    char letter; /* as in docker diff */
    const char *word;
} kinds[] = {
    [JIFFY_CHANGE_ADDED] = {'A', "added"},
    [JIFFY_CHANGE_CHANGED] = {'C', "changed"},
    [JIFFY_CHANGE_DELETED] = {'D', "deleted"},
};

static void print_json(jiffy_change **changes)
{
    json_t *list = output_need(json_array());
    for (; *changes; changes++) {
        json_t *object = output_need(json_pack("{ss}", "kind", kinds[(*changes)->kind].word));
        encode_json(object, "path", (*changes)->path, strlen((*changes)->path));
        json_array_append_new(list, object);
    }
    output_json(list);
}

static void print_lines(jiffy_change **changes)
{
    for (char path[4 * PATH_MAX]; *changes; changes++) {
        text_escape(path, sizeof(path), (*changes)->path, strlen((*changes)->path));
        printf("%c %s\n", kinds[(*changes)->kind].letter, path);
    }
}

int command_diff(const struct options *options)
{
    jiffy_error error;
    const char *path = options->operands.items[1];
    jiffy_copy_options rules = copy_options_of(options);
    rules.timeout_ms = options->timeout_ms ? options->timeout_ms : JIFFY_FOREVER;
    interruption_defer();
    jiffy_sandbox *sandbox = jiffy_kept_attach(options->operands.items[0], &error);
    jiffy_change **changes = sandbox ? jiffy_sandbox_diff(sandbox, path, &rules, &error) : NULL;
    bool is_done =
        changes && (!options->applies || jiffy_sandbox_apply(sandbox, path, &rules, &error));
    jiffy_sandbox_close(sandbox);
    if (is_done)
        (options->json ? print_json : print_lines)(changes);
    jiffy_free(changes);
    return is_done ? 0 : output_error(&error);
}
