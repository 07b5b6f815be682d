/* The commands for sandboxes that stay: start, exec, fork, pause, reset, stop and the like. */
#include <sys/timerfd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/interruption.h"
#include "common/io.h"
#include "sdk/cli/call.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/copy.h"
#include "sdk/cli/entrypoint.h"
#include "sdk/cli/network.h"
#include "sdk/cli/print/encode.h"
#include "sdk/cli/print/output.h"

#define LIST_PATIENCE_S 5 /* for each keeper */
#define LIST_FORMAT "%-20s %-8s %-24s %5s %10s  %-16s  %s\n"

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
                   "jiffy exec");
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
    jiffy_snapshot *saved = parent && jiffy_sandbox_get_options(parent, &inherited, &error)
                                ? jiffy_sandbox_checkpoint(parent, NULL, &error)
                                : NULL;

    /* Its parent's policy, with ports and secrets of its own; or a TAP device of its own. */
    jiffy_network_options network =
        inherited.network && !options->network.tap ? *inherited.network : options->network;
    network.publish = options->network.publish;
    network.secrets = options->network.secrets;
    inherited.volumes = options->volumes.items;
    inherited.folder_quota = options->folder_quota;
    if (options_for_network(options))
        inherited.network = &network;
    jiffy_sandbox *child =
        saved ? jiffy_kept_start(options->name, saved, &inherited, &error) : NULL;
    jiffy_snapshot_close(saved);
    jiffy_sandbox_close(parent);
    return announce(child, options, &error);
}

int command_exec(const struct options *options)
{
    jiffy_error error;
    struct call call = {0};
    if (options->detach &&
        (options->interactive || options->copies_out.count > 0 || options->output_quota)) {
        error_set(&error, JIFFY_ERROR_INVALID,
                  "nobody attends a detached command; leave out -i, --copy-out and --limit-output");
        return output_error(&error);
    }
    uint64_t began = clock_now();
    jiffy_sandbox *sandbox = jiffy_kept_attach(options->operands.items[0], &error);
    if (options->copies_out.count > 0)
        interruption_defer();
    bool made = sandbox && call_make(&call, sandbox, options, options->operands.items + 1, &error);
    jiffy_sandbox_close(sandbox);
    call.total_us = clock_now() - began;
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

static bool resume_one(const char *name, jiffy_error *error)
{
    return apply(name, jiffy_sandbox_resume, error);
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
    return command_for_each(options, "resumed", resume_one);
}

int command_stop(const struct options *options)
{
    return command_for_each(options, "stopped", jiffy_kept_remove);
}

static json_t *describe(const char *name, const char *state, const jiffy_statistics *figures)
{
    json_t *object = output_need(json_object());
    output_add_text(object, "name", name);
    output_add_text(object, "state", state);
    output_add_text(object, "snapshot", figures->snapshot);
    output_add_number(object, "cpus", figures->cpus);
    output_add_number(object, "memory_size", figures->memory_size);
    output_add_number(object, "started", figures->started);
    output_add_number(object, "monitor_pid", (uint64_t)figures->monitor_pid);
    output_add_number(object, "disk_written", figures->disk_written);
    output_add_number(object, "checkpoint_pause_us", figures->checkpoint_pause_us);
    json_object_set_new(object, "network", network_describe_json(figures));
    return object;
}

static bool ask_for_figures(const char *name, jiffy_statistics *figures, jiffy_error *error)
{
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = LIST_PATIENCE_S}, NULL);
    jiffy_cancel_on(timer);
    jiffy_sandbox *sandbox = jiffy_kept_attach(name, error);
    bool has_answered = sandbox && jiffy_sandbox_statistics(sandbox, figures, error);
    jiffy_sandbox_close(sandbox);
    jiffy_cancel_on(-1);
    io_close(&timer);
    if (!has_answered && error->code == JIFFY_ERROR_CANCELLED)
        error_set(error, JIFFY_ERROR_CANCELLED,
                  "its keeper did not answer in %d s; it may be saving, or stopped by a signal",
                  LIST_PATIENCE_S);
    return has_answered;
}

static const char *name_state(bool has_answered, bool is_paused, jiffy_code failure)
{
    if (has_answered)
        return is_paused ? "paused" : "running";
    bool has_keeper = failure == JIFFY_ERROR_CANCELLED || failure == JIFFY_ERROR_INCOMPATIBLE;
    return has_keeper ? "unknown" : "ended";
}

static void list_sandbox(const char *name, json_t *list)
{
    jiffy_error error = {0};
    jiffy_statistics figures = JIFFY_OPTIONS(jiffy_statistics);
    bool lives = ask_for_figures(name, &figures, &error);
    const char *state = name_state(lives, figures.paused, error.code);
    if (!lives && error.code == JIFFY_ERROR_NOT_FOUND)
        return;

    if (list && lives) {
        json_array_append_new(list, describe(name, state, &figures));
    } else if (list) {
        json_array_append_new(list, json_pack("{ssssso}", "name", name, "state", state, "error",
                                              output_describe_error(&error)));
    } else if (lives) {
        char cpus[16];
        snprintf(cpus, sizeof(cpus), "%u", figures.cpus);
        printf(LIST_FORMAT, name, state, figures.snapshot, cpus, output_size(figures.memory_size),
               output_time(figures.started), network_list_ports(&figures));
    } else {
        printf("%-20s %-8s (%s)\n", name, state, error.message);
    }
}

int command_list_sandboxes(const struct options *options)
{
    if (!options->json)
        printf(LIST_FORMAT, "NAME", "STATE", "SNAPSHOT", "CPUS", "MEMORY", "STARTED", "PORTS");
    return command_list(options, jiffy_kept_list, list_sandbox);
}

int command_logs(const struct options *options)
{
    jiffy_error error;
    size_t size;
    jiffy_log which = options->net       ? JIFFY_LOG_NETWORK
                      : options->console ? JIFFY_LOG_CONSOLE
                                         : JIFFY_LOG_OUTPUT;
    jiffy_sandbox *sandbox = jiffy_kept_attach(options->operands.items[0], &error);
    char *log = sandbox ? jiffy_sandbox_log(sandbox, which, &size, &error) : NULL;
    jiffy_sandbox_close(sandbox);
    if (!log)
        return output_error(&error);
    if (options->json) {
        json_t *object = output_need(json_object());
        encode_json(object, "log", log, size);
        output_json(object);
    } else {
        encode_log(log, size);
    }
    jiffy_free(log);
    return 0;
}
