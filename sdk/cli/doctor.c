/* jiffy doctor: what this host can do, and how to mend the rest. */
#include "sdk/cli/commands.h"
#include "sdk/cli/output.h"

static void report(void *context, const jiffy_check *check)
{
    static const char *const verdicts[] = {"good", "limited", "broken"};
    json_t *checks = context;
    if (checks)
        json_array_append_new(checks, json_pack("{ssssss}", "name", check->name, "verdict",
                                                verdicts[check->verdict], "detail", check->detail));
    else
        printf("%-8s %-12s %s\n", verdicts[check->verdict], check->name, check->detail);
}

int command_doctor(const struct options *options)
{
    json_t *checks = options->json ? output_need(json_array()) : NULL;
    bool usable = jiffy_doctor(report, checks);
    if (checks)
        output_json(json_pack("{sbso}", "usable", usable, "checks", checks));
    return usable ? 0 : OUTPUT_EXIT_FAILED;
}
