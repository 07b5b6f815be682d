/* jiffy prune: frees what nothing uses. */
#include "sdk/cli/commands.h"
#include "sdk/cli/print/output.h"

struct tally {
    json_t *removed; /* NULL if lines are printed */
    uint64_t freed;
};

static void count(void *context, const char *kind, const char *name, uint64_t freed)
{
    struct tally *tally = context;
    tally->freed += freed;
    if (tally->removed)
        json_array_append_new(tally->removed,
                              json_pack("{sssssI}", "kind", kind, "name", name, "freed", freed));
    else
        printf("removed the %s %s\n", kind, name);
}

int command_prune(const struct options *options)
{
    jiffy_error error;
    struct tally tally = {options->json ? output_need(json_array()) : NULL};
    if (!jiffy_prune(options->all ? JIFFY_PRUNE_ALL : 0, count, &tally, &error))
        return output_error(&error);
    if (options->json)
        output_json(json_pack("{sosI}", "removed", tally.removed, "freed", tally.freed));
    else
        printf("freed %s\n", output_size(tally.freed));
    return 0;
}
