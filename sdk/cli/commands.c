/* What several subcommands do alike. */
#include "sdk/cli/commands.h"

#include <string.h>

#include "common/error.h"
#include "sdk/cli/print/output.h"

int command_for_each(const struct options *options, const char *verb,
                     bool (*action)(const char *name, jiffy_error *error))
{
    int status = 0;
    json_t *done = output_need(json_array());
    for (const char **name = options->operands.items; *name; name++) {
        jiffy_error error;
        if (action(*name, &error))
            json_array_append_new(done, json_string(*name));
        else if (status == 0 || !options->json)
            status = output_error(&error);
    }
    if (options->json && status == 0)
        output_json(json_pack("{sO}", verb, done));
    json_decref(done);
    return status;
}

int command_in_sandbox(const struct options *options,
                       bool (*action)(jiffy_sandbox *sandbox, const struct options *options,
                                      jiffy_error *error))
{
    jiffy_error error;
    jiffy_sandbox *sandbox = jiffy_kept_attach(options->operands.items[0], &error);
    bool is_done = sandbox && action(sandbox, options, &error);
    jiffy_sandbox_close(sandbox);
    return is_done ? 0 : output_error(&error);
}

int command_list(const struct options *options, char **(*list_names)(jiffy_error *error),
                 void (*show)(const char *name, json_t *list))
{
    jiffy_error error;
    char **names = list_names(&error);
    if (!names)
        return output_error(&error);
    json_t *list = options->json ? output_need(json_array()) : NULL;
    for (char **name = names; *name; name++)
        show(*name, list);
    if (list)
        output_json(list);
    jiffy_names_free(names);
    return 0;
}

static void explain_conflict(const jiffy_snapshot_info *info, const char *field, jiffy_error *error)
{
    char option[64];
    if (strcmp(field, "cpus") == 0)
        snprintf(option, sizeof(option), "--cpus %u", info->cpus);
    else if (strcmp(field, "memory_size") == 0)
        snprintf(option, sizeof(option), "--memory %s", output_size(info->memory_size));
    else
        snprintf(option, sizeof(option), "--disk-size %s", output_size(info->disk_size));
    error_set(error, JIFFY_ERROR_INVALID,
              "the snapshot '%s' was made with %s, which a clone cannot change; leave the option "
              "out, or make another snapshot",
              info->name, option);
}

jiffy_snapshot *command_choose_snapshot(const struct options *options, jiffy_error *error)
{
    jiffy_snapshot_options of_image = options_for_snapshot(options);
    if (!options->snapshot)
        return jiffy_snapshot_of_image(&of_image, error);
    if (options->image || options->kernel) {
        error_set(error, JIFFY_ERROR_INVALID,
                  "a snapshot has its own image and kernel; leave out --snapshot or --%s",
                  options->image ? "image" : "kernel");
        return NULL;
    }

    jiffy_snapshot *snapshot = jiffy_snapshot_open(options->snapshot, error);
    const char *conflict = snapshot ? jiffy_snapshot_conflict(snapshot, &of_image) : NULL;
    if (!conflict)
        return snapshot;
    explain_conflict(jiffy_snapshot_describe(snapshot), conflict, error);
    jiffy_snapshot_close(snapshot);
    return NULL;
}
