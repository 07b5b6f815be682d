/* jiffy volume: making, listing and removing further disks. */
#include "sdk/cli/commands.h"
#include "sdk/cli/print/output.h"

#define LIST_FORMAT "%-28s %10s %10s  %-16s  %s\n"

int command_volume_create(const struct options *options)
{
    jiffy_error error;
    const char **operands = options->operands.items;
    jiffy_volume_options wanted =
        JIFFY_OPTIONS(jiffy_volume_options, .volume_size = options->size, .source = operands[1],
                      .on_progress = output_progress, .unsafe_without = options->unsafe_without);
    if (!jiffy_volume_create(operands[0], &wanted, &error))
        return output_error(&error);
    output_name(operands[0]);
    return 0;
}

static void list_volume(const char *name, json_t *list)
{
    jiffy_error error;
    jiffy_volume_info info = JIFFY_OPTIONS(jiffy_volume_info);
    bool is_known = jiffy_volume_describe(name, &info, &error);
    const char *use = info.has_writer ? "writer" : info.has_readers ? "readers" : "none";
    if (list && is_known)
        json_array_append_new(list, json_pack("{sssIsIsIss}", "name", name, "size",
                                              info.volume_size, "stored_size", info.stored_size,
                                              "created", info.created, "users", use));
    else if (list)
        json_array_append_new(
            list, json_pack("{ssso}", "name", name, "error", output_describe_error(&error)));
    else if (is_known)
        printf(LIST_FORMAT, name, output_size(info.volume_size), output_size(info.stored_size),
               output_time(info.created), use);
    else
        printf("%-28s (%s)\n", name, jiffy_code_name(error.code));
}

int command_volume_list(const struct options *options)
{
    if (!options->json)
        printf(LIST_FORMAT, "NAME", "SIZE", "STORED", "CREATED", "USERS");
    return command_list(options, jiffy_volume_list, list_volume);
}

int command_volume_remove(const struct options *options)
{
    return command_for_each(options, "removed", jiffy_volume_remove);
}
