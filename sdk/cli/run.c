/* jiffy run: one command in a new clone. */
#include "common/clock.h"
#include "common/error.h"
#include "common/interruption.h"
#include "sdk/cli/call.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/entrypoint.h"
#include "sdk/cli/network.h"

/* The default image has no command of its own, which it takes no boot to find out. */
static jiffy_snapshot *choose_command(const struct options *options, struct option_list *words,
                                      jiffy_error *error)
{
    jiffy_snapshot *snapshot = NULL;
    if (options->operands.count > 0 || options->image || options->snapshot || options->entrypoint) {
        if (!(snapshot = command_choose_snapshot(options, error)))
            return NULL;
        *words = entrypoint_arguments(snapshot, options);
    }
    if (words->count > 0)
        return snapshot;
    jiffy_snapshot_close(snapshot);
    error_set(error, JIFFY_ERROR_INVALID,
              "too few arguments, and the image has no CMD; write: jiffy run [OPTIONS] -- CMD...");
    return NULL;
}

int command_run(const struct options *options)
{
    jiffy_error error;
    struct call call = {.has_clone = true};
    static struct option_list words;
    uint64_t began = clock_now();
    jiffy_snapshot *snapshot = choose_command(options, &words, &error);
    call.prepare_us = clock_now() - began;

    jiffy_sandbox_options clone = options_for_sandbox(options);
    jiffy_sandbox *sandbox = snapshot ? jiffy_sandbox_start(snapshot, &clone, &error) : NULL;
    jiffy_snapshot_close(snapshot);
    if (sandbox)
        network_announce_ports(sandbox, options);
    if (clone.volumes || options->copies_out.count > 0)
        interruption_defer();
    bool made = sandbox && call_make(&call, sandbox, options, words.items, &error);
    jiffy_cancel_on(-1);
    if (sandbox && clone.volumes && (made || error.code == JIFFY_ERROR_CANCELLED))
        made &= jiffy_sandbox_sync(sandbox, &error);
    uint64_t ended = clock_now();
    if (made && clone.network && !options->json && call.result.exit_code != 0)
        network_explain_refusal(sandbox);
    jiffy_sandbox_close(sandbox);
    call.teardown_us = clock_now() - ended;
    call.total_us = clock_now() - began;
    return call_report(&call, options, made ? NULL : &error);
}
