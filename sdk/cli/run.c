/* jiffy run: one command in a new clone. */
#include "guest/clock.h"
#include "sdk/cli/call.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/network.h"

int command_run(const struct options *options)
{
    jiffy_error error;
    struct call call = {.has_clone = true};
    uint64_t began = clock_now();
    jiffy_snapshot *snapshot = command_choose_snapshot(options, &error);
    call.prepare_us = clock_now() - began;

    jiffy_sandbox_options clone = options_for_sandbox(options);
    jiffy_sandbox *sandbox = snapshot ? jiffy_sandbox_start(snapshot, &clone, &error) : NULL;
    jiffy_snapshot_close(snapshot);
    if (sandbox)
        network_announce_ports(sandbox, options);
    bool made = sandbox && call_make(&call, sandbox, options, options->operands.items, &error);
    uint64_t ended = clock_now();
    if (made && clone.network && !options->json && call.result.exit_code != 0)
        network_explain_refusal(sandbox);
    jiffy_sandbox_close(sandbox);
    call.teardown_us = clock_now() - ended;
    call.total_us = clock_now() - began;
    return call_report(&call, options, made ? NULL : &error);
}
