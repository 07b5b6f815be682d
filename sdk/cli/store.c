/* jiffy image and jiffy snapshot: making, listing, checking and removing what is stored. */
#include <inttypes.h>

#include "common/error.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/print/output.h"

#define PAGE_SIZE 4096
#define LIST_FORMAT "%-28s %-14s %5s %10s %10s  %s\n"

static jiffy_import_options import_options(const struct options *options)
{
    return JIFFY_OPTIONS(jiffy_import_options, .size_limit = options->size,
                         .on_progress = output_progress, .unsafe_without = options->unsafe_without);
}

int command_image_import(const struct options *options)
{
    jiffy_error error;
    const char *name = options->operands.items[0];
    jiffy_import_options rules = import_options(options);
    if (!jiffy_image_import_with(name, options->operands.items[1], &rules, &error))
        return output_error(&error);
    output_name(name);
    return 0;
}

int command_build(const struct options *options)
{
    jiffy_error error;
    jiffy_build_options recipe =
        JIFFY_OPTIONS(jiffy_build_options, .dockerfile = options->dockerfile,
                      .build_arguments = options->build_arguments.items, .target = options->target,
                      .flags = (options->no_cache ? JIFFY_BUILD_NO_CACHE : 0) |
                               (options->pulls ? JIFFY_BUILD_PULL : 0),
                      .unsafe_without = options->unsafe_without, .cpus = options->cpus,
                      .memory_size = options->memory_size, .disk_size = options->disk_size,
                      .kernel = options->kernel, .network = options_for_network(options),
                      .timeout_ms = options->timeout_ms, .on_progress = output_progress,
                      .on_output = output_step_event);
    if (!(options->tag ||
          error_set(&error, JIFFY_ERROR_INVALID,
                    "the image needs a name; write: jiffy build -t IMAGE FOLDER")) ||
        !jiffy_image_build(options->tag, options->operands.items[0], &recipe, &error))
        return output_error(&error);
    output_name(options->tag);
    return 0;
}

static bool save_image(jiffy_sandbox *sandbox, const struct options *options, jiffy_error *error)
{
    const char *name = options->operands.items[1];
    if (!jiffy_sandbox_save_image(sandbox, name, NULL, error))
        return false;
    output_name(name);
    return true;
}

int command_image_commit(const struct options *options)
{
    return command_in_sandbox(options, save_image);
}

static void list_image(const char *name, json_t *list)
{
    if (list)
        json_array_append_new(list, json_pack("{ss}", "name", name));
    else
        puts(name);
}

int command_image_list(const struct options *options)
{
    return command_list(options, jiffy_image_list, list_image);
}

int command_image_remove(const struct options *options)
{
    return command_for_each(options, "removed", jiffy_image_remove);
}

int command_snapshot_remove(const struct options *options)
{
    return command_for_each(options, "removed", jiffy_snapshot_remove);
}

static json_t *describe(const jiffy_snapshot_info *info)
{
    json_t *object = output_need(json_object());
    output_add_text(object, "name", info->name);
    output_add_text(object, "image", info->image);
    output_add_number(object, "created", info->created);
    output_add_number(object, "cpus", info->cpus);
    output_add_number(object, "memory_size", info->memory_size);
    output_add_number(object, "disk_size", info->disk_size);
    output_add_number(object, "stored_size", info->stored_size);
    output_add_number(object, "layers", info->layers);
    output_add_number(object, "memory_pages", info->memory_pages);
    output_add_number(object, "working_set_pages", info->working_set_pages);
    output_add_number(object, "memory_extents", info->memory_extents);
    output_add_number(object, "mapped_extents", info->mapped_extents);
    output_add_number(object, "format_version", info->format_version);
    output_add_number(object, "agent_version", info->agent_version);
    return object;
}

/* Prints the new snapshot, or why there is none. */
static int announce(jiffy_snapshot *snapshot, const struct options *options,
                    const jiffy_error *error)
{
    if (!snapshot)
        return output_error(error);
    if (options->json)
        output_json(describe(jiffy_snapshot_describe(snapshot)));
    else
        puts(options->operands.items[0]);
    jiffy_snapshot_close(snapshot);
    return 0;
}

static jiffy_snapshot *checkpoint(const struct options *options, jiffy_error *error)
{
    if (options->groups_used & ~(OPTIONS_FROM | OPTIONS_ALWAYS)) {
        error_set(error, JIFFY_ERROR_INVALID,
                  "--from saves a sandbox as it is; leave out the other options, and prepare it "
                  "with jiffy exec");
        return NULL;
    }
    jiffy_sandbox *sandbox = jiffy_kept_attach(options->from, error);
    jiffy_snapshot *snapshot =
        sandbox ? jiffy_sandbox_checkpoint(sandbox, options->operands.items[0], error) : NULL;
    jiffy_sandbox_close(sandbox);
    return snapshot;
}

int command_snapshot_create(const struct options *options)
{
    jiffy_error error;
    if (options->from)
        return announce(checkpoint(options, &error), options, &error);

    jiffy_command setup =
        options_for_command(options, JIFFY_STRINGS("/bin/sh", "-c", options->setup));
    jiffy_command warm =
        options_for_command(options, JIFFY_STRINGS("/bin/sh", "-c", options->warm));
    jiffy_snapshot_options recipe = options_for_snapshot(options);
    recipe.base = options->snapshot;
    recipe.network = options_for_network(options);
    recipe.volumes = options->volumes.items;
    recipe.setup = options->setup ? &setup : NULL;
    recipe.warm = options->warm ? &warm : NULL;
    return announce(jiffy_snapshot_create(options->operands.items[0], &recipe, &error), options,
                    &error);
}

int command_snapshot_import(const struct options *options)
{
    jiffy_error error;
    const char **operands = options->operands.items;
    jiffy_import_options rules = import_options(options);
    return announce(jiffy_snapshot_import_with(operands[0], operands[1], &rules, &error), options,
                    &error);
}

int command_snapshot_export(const struct options *options)
{
    jiffy_error error;
    jiffy_snapshot *snapshot = jiffy_snapshot_open(options->operands.items[0], &error);
    bool exported = snapshot && jiffy_snapshot_export(snapshot, options->operands.items[1], &error);
    jiffy_snapshot_close(snapshot);
    if (exported && options->json)
        output_name(options->operands.items[0]);
    return exported ? 0 : output_error(&error);
}

/* One that cannot be opened is still listed, so that it can be found and removed. */
static void list_snapshot(const char *name, json_t *list)
{
    jiffy_error error;
    jiffy_snapshot *snapshot = jiffy_snapshot_open(name, &error);
    const jiffy_snapshot_info *info = snapshot ? jiffy_snapshot_describe(snapshot) : NULL;
    if (list && info) {
        json_array_append_new(list, describe(info));
    } else if (list) {
        json_array_append_new(
            list, json_pack("{ssso}", "name", name, "error", output_describe_error(&error)));
    } else if (info) {
        char cpus[16];
        snprintf(cpus, sizeof(cpus), "%u", info->cpus);
        printf(LIST_FORMAT, name, info->image, cpus, output_size(info->memory_size),
               output_size(info->stored_size), output_time(info->created));
    } else {
        printf("%-28s (%s)\n", name, jiffy_code_name(error.code));
    }
    jiffy_snapshot_close(snapshot);
}

int command_snapshot_list(const struct options *options)
{
    if (!options->json)
        printf(LIST_FORMAT, "NAME", "IMAGE", "CPUS", "MEMORY", "STORED", "CREATED");
    return command_list(options, jiffy_snapshot_list, list_snapshot);
}

int command_snapshot_inspect(const struct options *options)
{
    jiffy_error error;
    jiffy_snapshot *snapshot = jiffy_snapshot_open(options->operands.items[0], &error);
    if (!snapshot)
        return output_error(&error);
    const jiffy_snapshot_info *info = jiffy_snapshot_describe(snapshot);
    if (options->json) {
        output_json(describe(info));
    } else {
        printf("name:         %s\nimage:        %s\ncreated:      %s\n", info->name, info->image,
               output_time(info->created));
        printf("machine:      %u vCPU%s, %s of memory, %s of disk\n", info->cpus,
               info->cpus == 1 ? "" : "s", output_size(info->memory_size),
               output_size(info->disk_size));
        printf("stored:       %s in %u layers\n", output_size(info->stored_size), info->layers);
        printf("memory:       %s in %" PRIu64 " extents, of which %" PRIu64 " are mapped\n",
               output_size(info->memory_pages * PAGE_SIZE), info->memory_extents,
               info->mapped_extents);
        printf("working set:  %s\n", output_size(info->working_set_pages * PAGE_SIZE));
        printf("versions:     format %u, agent %u\n", info->format_version, info->agent_version);
    }
    jiffy_snapshot_close(snapshot);
    return 0;
}

int command_snapshot_verify(const struct options *options)
{
    jiffy_error error;
    const char *name = options->operands.items[0];
    jiffy_snapshot *snapshot = jiffy_snapshot_open(name, &error);
    bool whole = snapshot && jiffy_snapshot_verify(snapshot, &error);
    jiffy_snapshot_close(snapshot);
    if (!whole)
        return output_error(&error);
    if (options->json)
        output_json(json_pack("{sssb}", "name", name, "intact", true));
    else
        printf("%s is intact\n", name);
    return 0;
}
