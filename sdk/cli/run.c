/* jiffy run: one command in a new clone. */
#include <string.h>

#include "guest/buffer.h"
#include "guest/clock.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/output.h"
#include "sdk/cli/relay.h"
#include "sdk/lib/error.h"

#define JSON_OUTPUT_MAX (16 << 20)

struct call {
    char id[32];
    jiffy_result result;
    struct buffer output, errors;
    jiffy_statistics statistics;
    uint64_t prepare_us, teardown_us, total_us;
};

static bool check_size(const char *option, uint64_t asked, uint64_t actual, const char *shown,
                       const char *name, jiffy_error *error)
{
    return asked == 0 || asked == actual ||
           error_set(
               error, JIFFY_ERROR_INVALID,
               "the snapshot '%s' was made with %s %s, which a clone cannot change; leave the "
               "option out, or make another snapshot",
               name, option, shown);
}

static jiffy_snapshot *choose_snapshot(const struct options *options, jiffy_error *error)
{
    jiffy_snapshot_options of_image = options_for_snapshot(options);
    if (!options->snapshot)
        return jiffy_snapshot_of_image(&of_image, error);
    if (options->image || options->kernel) {
        error_set(error, JIFFY_ERROR_INVALID,
                  "a snapshot has its own image and kernel; leave out --snapshot or --%s",
                  options->image ? "image" : "kernel");
        return NULL;
    }

    jiffy_snapshot *snapshot = jiffy_snapshot_open(options->snapshot, error);
    if (!snapshot)
        return NULL;
    const jiffy_snapshot_info *info = jiffy_snapshot_describe(snapshot);
    char cpus[16];
    snprintf(cpus, sizeof(cpus), "%u", info->cpus);
    if (check_size("--cpus", options->cpus, info->cpus, cpus, info->name, error) &&
        check_size("--memory", options->memory_size, info->memory_size,
                   output_size(info->memory_size), info->name, error) &&
        check_size("--disk-size", options->disk_size, info->disk_size, output_size(info->disk_size),
                   info->name, error))
        return snapshot;
    jiffy_snapshot_close(snapshot);
    return NULL;
}

static void capture(void *context, const jiffy_event *event)
{
    struct call *call = context;
    struct buffer *stream = event->type == JIFFY_EVENT_OUTPUT ? &call->output : &call->errors;
    size_t room = JSON_OUTPUT_MAX - buffer_size(stream);
    call->result.truncated |= event->size > room;
    if (!buffer_append(stream, event->data, event->size < room ? event->size : room))
        output_need(NULL);
}

static bool execute(jiffy_sandbox *sandbox, const struct options *options, struct call *call,
                    jiffy_error *error)
{
    jiffy_command command = options_for_command(options, options->operands.items);
    struct relay_options relay = {command.flags, options->json ? capture : NULL, call};
    jiffy_process *process = jiffy_sandbox_spawn(sandbox, &command, error);
    const jiffy_result *result = process ? relay_run(process, &relay, error) : NULL;
    if (result) {
        bool truncated = call->result.truncated;
        call->result = *result;
        call->result.truncated = truncated;
    }
    jiffy_process_close(process);
    snprintf(call->id, sizeof(call->id), "%s", jiffy_sandbox_id(sandbox));
    return result &&
           (!options->json || jiffy_sandbox_statistics(sandbox, &call->statistics, error));
}

static void print_json(const struct call *call)
{
    const jiffy_result *result = &call->result;
    const jiffy_statistics *figures = &call->statistics;
    json_t *object =
        output_need(json_pack("{sssi}", "id", call->id, "exit_code", result->exit_code));
    output_json_bytes(object, "stdout", buffer_front(&call->output), buffer_size(&call->output));
    output_json_bytes(object, "stderr", buffer_front(&call->errors), buffer_size(&call->errors));
    json_object_update_new(object,
                           json_pack("{sbsbsb}", "truncated", result->truncated, "timed_out",
                                     result->timed_out, "oom_killed", result->oom_killed));
    json_object_set_new(object, "timings_us",
                        json_pack("{sIsIsIsIsIsIsIsI}", "prepare", call->prepare_us, "jail",
                                  figures->jail_us, "restore", figures->restore_us, "reseed",
                                  figures->reseed_us, "start", result->start_us, "run",
                                  result->run_us, "teardown", call->teardown_us, "total",
                                  call->total_us));
    json_object_set_new(object, "memory",
                        json_pack("{sssIsIsI}", "restore_mode",
                                  jiffy_restore_name(figures->restore), "pages_mapped",
                                  figures->pages_mapped, "pages_served", figures->pages_served,
                                  "pages_dirtied", figures->pages_dirtied));
    output_json(object);
}

int command_run(const struct options *options)
{
    jiffy_error error;
    struct call call = {.statistics = JIFFY_OPTIONS(jiffy_statistics)};
    uint64_t began = clock_now();
    jiffy_snapshot *snapshot = choose_snapshot(options, &error);
    call.prepare_us = clock_now() - began;

    jiffy_sandbox_options clone = options_for_sandbox(options);
    jiffy_sandbox *sandbox = snapshot ? jiffy_sandbox_start(snapshot, &clone, &error) : NULL;
    jiffy_snapshot_close(snapshot);
    bool ran = sandbox && execute(sandbox, options, &call, &error);
    uint64_t ended = clock_now();
    jiffy_sandbox_close(sandbox);
    call.teardown_us = clock_now() - ended;
    call.total_us = clock_now() - began;

    if (ran && options->json)
        print_json(&call);
    else if (ran && call.result.timed_out)
        output_note("the command timed out and was killed; --timeout sets the limit");
    else if (ran && call.result.oom_killed)
        output_note("the guest ran out of memory and killed a process; --memory sets its size");
    buffer_free(&call.output);
    buffer_free(&call.errors);
    return ran ? call.result.exit_code : output_error(&error);
}
