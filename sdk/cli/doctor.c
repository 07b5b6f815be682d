/* jiffy doctor: what this host can do, and how to mend the rest. */
#include "sdk/cli/commands.h"
#include "sdk/cli/print/output.h"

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

static void report_fact(void *context, const char *name, const char *value)
{
    json_t *facts = context;
    if (facts)
        json_object_set_new(facts, name, json_string(value));
    else
        printf("%s: %s\n", name, value);
}

int command_doctor(const struct options *options)
{
    json_t *facts = options->json && options->report ? output_need(json_object()) : NULL;
    json_t *checks = options->json ? output_need(json_array()) : NULL;
    setlinebuf(stdout); /* so that a check that hangs can be told from those before it */
    if (options->report)
        jiffy_host_facts(report_fact, facts);
    if (options->report && !facts)
        putchar('\n');
    bool usable = jiffy_doctor(report, checks);
    if (checks)
        output_json(
            json_pack("{s:b, s:o, s:o*}", "usable", usable, "checks", checks, "host", facts));
    return usable ? 0 : OUTPUT_EXIT_FAILED;
}
