/* What an image's ENTRYPOINT and CMD make of the command line, as in docker run. */
#include "sdk/cli/entrypoint.h"

#include <string.h>

#include "sdk/cli/options/values.h"
#include "sdk/cli/print/output.h"

static void add_words(struct option_list *list, const char *const *words)
{
    for (; words && *words; words++)
        value_append(list, output_need(strdup(*words)));
}

struct option_list entrypoint_arguments(const jiffy_snapshot *snapshot,
                                        const struct options *options)
{
    const jiffy_snapshot_info *info = jiffy_snapshot_describe(snapshot);
    struct option_list words = {0};
    if (!options->entrypoint)
        add_words(&words, info->entrypoint);
    else if (*options->entrypoint)
        add_words(&words, JIFFY_STRINGS(options->entrypoint));
    bool takes_default = options->operands.count == 0 && !options->entrypoint;
    add_words(&words, takes_default ? info->command : options->operands.items);
    return words;
}
