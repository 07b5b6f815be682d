/* jiffy file: single files in a sandbox. Carries guest-controlled contents and names. */
#include <limits.h>
#include <string.h>

#include "common/text.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/print/encode.h"
#include "sdk/cli/print/output.h"

#define PIECE_SIZE (16 << 20) /* which is also the most in JSON */

static jiffy_file_options rights_of(const struct options *options)
{
    return JIFFY_OPTIONS(jiffy_file_options, .as_user = options->as_user);
}

static bool print_range(jiffy_sandbox *sandbox, const struct options *options, jiffy_error *error)
{
    jiffy_file_options rights = rights_of(options);
    uint64_t offset = options->offset, left = options->size ? options->size : UINT64_MAX;
    size_t size = PIECE_SIZE;
    for (; size == PIECE_SIZE && left > 0 && !ferror(stdout); offset += size, left -= size) {
        char *bytes =
            jiffy_file_read_range(sandbox, options->operands.items[1], offset,
                                  left < PIECE_SIZE ? left : PIECE_SIZE, &size, &rights, error);
        if (!bytes)
            return false;
        if (options->json) {
            json_t *object =
                output_need(json_pack("{sb}", "truncated", size == PIECE_SIZE && left > size));
            encode_json(object, "contents", bytes, size);
            output_json(object);
            left = size;
        } else {
            encode_log(bytes, size);
        }
        jiffy_free(bytes);
    }
    return true;
}

int command_file_cat(const struct options *options)
{
    return command_in_sandbox(options, print_range);
}

static bool make_folder(jiffy_sandbox *sandbox, const struct options *options, jiffy_error *error)
{
    jiffy_file_options rights = rights_of(options);
    return jiffy_file_make_folder(sandbox, options->operands.items[1], 0, &rights, error) &&
           output_done(jiffy_sandbox_id(sandbox));
}

int command_file_mkdir(const struct options *options)
{
    return command_in_sandbox(options, make_folder);
}

static bool move(jiffy_sandbox *sandbox, const struct options *options, jiffy_error *error)
{
    jiffy_file_options rights = rights_of(options);
    const char **operands = options->operands.items;
    return jiffy_file_rename(sandbox, operands[1], operands[2], &rights, error) &&
           output_done(jiffy_sandbox_id(sandbox));
}

int command_file_move(const struct options *options)
{
    return command_in_sandbox(options, move);
}

static void print_event(const jiffy_watch_event *event, const struct options *options)
{
    static const char *const kinds[] = {
        [JIFFY_WATCH_CREATED] = "created", [JIFFY_WATCH_WRITTEN] = "written",
        [JIFFY_WATCH_REMOVED] = "removed", [JIFFY_WATCH_RENAMED] = "renamed",
        [JIFFY_WATCH_CHANGED] = "changed",
    };
    if (options->json) {
        json_t *object = output_need(json_pack("{ss}", "kind", kinds[event->kind]));
        encode_json(object, "path", event->path, strlen(event->path));
        output_json(object);
    } else {
        char path[4 * PATH_MAX];
        text_escape(path, sizeof(path), event->path, strlen(event->path));
        printf("%s %s\n", kinds[event->kind], path);
    }
}

static bool watch_tree(jiffy_sandbox *sandbox, const struct options *options, jiffy_error *error)
{
    jiffy_file_options rights = rights_of(options);
    jiffy_watch *watch =
        jiffy_file_watch(sandbox, options->operands.items[1], JIFFY_WATCH_TREE, &rights, error);
    const jiffy_watch_event *event = NULL;
    if (watch)
        output_note("watching %s", options->operands.items[1]);
    while (watch && fflush(stdout) == 0 && (event = jiffy_watch_next(watch, -1, error)))
        print_event(event, options);
    jiffy_watch_close(watch);
    return event != NULL;
}

int command_file_watch(const struct options *options)
{
    return command_in_sandbox(options, watch_tree);
}
