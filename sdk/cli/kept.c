/* The commands for sandboxes that stay: start, exec, fork, pause, reset, stop and the like. */
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/interruption.h"
#include "sdk/cli/call.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/copy.h"
#include "sdk/cli/entrypoint.h"
#include "sdk/cli/network.h"
#include "sdk/cli/print/output.h"

/* Prints the new sandbox's name, or why there is none. */
static int announce(jiffy_sandbox *sandbox, const struct options *options, const jiffy_error *error)
{
    if (!sandbox)
        return output_error(error);
    network_announce_ports(sandbox, options);
    output_name(jiffy_sandbox_id(sandbox));
    jiffy_sandbox_close(sandbox);
    return 0;
}

/* A snapshot has running what it was meant to, so only an image's own command starts unasked. */
static bool start_first_command(jiffy_sandbox *sandbox, const jiffy_snapshot *snapshot,
                                const struct options *options, jiffy_error *error)
{
    static struct option_list words;
    if (!options->snapshot || options->operands.count > 0 || options->entrypoint)
        words = entrypoint_arguments(snapshot, options);
    if (words.count == 0)
        return !(options->environment.count > 0 || options->folder || options->user) ||
               error_set(
                   error, JIFFY_ERROR_INVALID,
                   "-e, -w and -u are for a command, and there is none to start; give them to "
                   "jiffy exec, or use --default-env, --default-workdir and --default-user");
    jiffy_command command = options_for_command(options, words.items);
    command.flags |= JIFFY_COMMAND_DETACH;
    jiffy_result *result = jiffy_sandbox_run(sandbox, &command, error);
    jiffy_result_free(result);
    return result != NULL;
}

int command_start(const struct options *options)
{
    jiffy_error error;
    jiffy_sandbox_options clone = options_for_sandbox(options);
    jiffy_snapshot *snapshot = command_choose_snapshot(options, &error);
    jiffy_sandbox *sandbox =
        snapshot ? jiffy_kept_start(options->name, snapshot, &clone, &error) : NULL;
    if (sandbox && (!copy_all_in(sandbox, options, &error) ||
                    !start_first_command(sandbox, snapshot, options, &error))) {
        jiffy_sandbox_stop(sandbox);
        jiffy_sandbox_close(sandbox);
        sandbox = NULL;
    }
    jiffy_snapshot_close(snapshot);
    return announce(sandbox, options, &error);
}

int command_fork(const struct options *options)
{
    jiffy_error error;
    jiffy_sandbox_options inherited = JIFFY_OPTIONS(jiffy_sandbox_options);
    jiffy_sandbox *parent = jiffy_kept_attach(options->operands.items[0], &error);
    bool is_known = parent && jiffy_sandbox_get_options(parent, &inherited, &error);

    /* Its parent's policy, with ports and secrets of its own; or a TAP device of its own. */
    jiffy_network_options network =
        inherited.network && !options->network.tap ? *inherited.network : options->network;
    network.publish = options->network.publish;
    network.secrets = options->network.secrets;
    inherited.volumes = options->volumes.items;
    inherited.folder_quota = options->folder_quota;
    inherited.labels = options->labels.items;
    if (options_for_network(options))
        inherited.network = &network;
    jiffy_sandbox *child =
        is_known ? jiffy_kept_fork(options->name, parent, &inherited, &error) : NULL;
    jiffy_sandbox_close(parent);
    return announce(child, options, &error);
}

int command_exec(const struct options *options)
{
    jiffy_error error;
    struct call call = {0};
    if (options->detach && (options->copies_out.count > 0 || options->output_quota)) {
        error_set(&error, JIFFY_ERROR_INVALID,
                  "nobody attends a detached command; leave out --copy-out and --limit-output");
        return output_error(&error);
    }
    uint64_t began = clock_now();
    jiffy_sandbox *sandbox = jiffy_kept_attach(options->operands.items[0], &error);
    if (options->copies_out.count > 0)
        interruption_defer();
    bool made = sandbox && call_make(&call, sandbox, options, options->operands.items + 1, &error);
    jiffy_sandbox_close(sandbox);
    call.total_us = clock_now() - began;
    if (made && options->detach && !options->json && isatty(STDERR_FILENO))
        output_note("it runs as process %u", call.result.process_id);
    return call_report(&call, options, made ? NULL : &error);
}

static bool apply(const char *name, bool (*action)(jiffy_sandbox *, jiffy_error *),
                  jiffy_error *error)
{
    jiffy_sandbox *sandbox = jiffy_kept_attach(name, error);
    bool done = sandbox && action(sandbox, error);
    jiffy_sandbox_close(sandbox);
    return done;
}

static bool pause_one(const char *name, jiffy_error *error)
{
    return apply(name, jiffy_sandbox_pause, error);
}

static const jiffy_secret *const *given_secrets;

static bool wake(jiffy_sandbox *sandbox, jiffy_error *error)
{
    return jiffy_sandbox_wake(sandbox, given_secrets, error);
}

static bool resume_one(const char *name, jiffy_error *error)
{
    return apply(name, wake, error);
}

static bool hibernate_one(const char *name, jiffy_error *error)
{
    return apply(name, jiffy_sandbox_hibernate, error);
}

static bool reset_one(const char *name, jiffy_error *error)
{
    return apply(name, jiffy_sandbox_reset, error);
}

int command_reset(const struct options *options)
{
    return command_for_each(options, "reset", reset_one);
}

int command_pause(const struct options *options)
{
    return command_for_each(options, "paused", pause_one);
}

int command_resume(const struct options *options)
{
    given_secrets = options->network.secrets;
    return command_for_each(options, "resumed", resume_one);
}

int command_hibernate(const struct options *options)
{
    return command_for_each(options, "hibernated", hibernate_one);
}

int command_stop(const struct options *options)
{
    return command_for_each(options, "stopped", jiffy_kept_remove);
}

static bool update(jiffy_sandbox *sandbox, const struct options *options, jiffy_error *error)
{
    jiffy_update changes = options_for_update(options);
    if (!jiffy_sandbox_update(sandbox, &changes, error))
        return false;
    network_announce_ports(sandbox, options);
    return output_done(jiffy_sandbox_id(sandbox));
}

int command_update(const struct options *options)
{
    jiffy_error error;
    if (options->no_net && options->network.allow)
        error_set(&error, JIFFY_ERROR_INVALID,
                  "--no-net allows nothing; leave out --net and --allow");
    else if (!(options->groups_used & ~OPTIONS_ALWAYS))
        error_set(&error, JIFFY_ERROR_INVALID, "say what is to change; see jiffy update --help");
    else
        return command_in_sandbox(options, update);
    return output_error(&error);
}
