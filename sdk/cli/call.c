/*
 * One command in a sandbox, as jiffy run and jiffy exec make and report it.
 * Carries guest-controlled results.
 */
#include "sdk/cli/call.h"

#include <signal.h>

#include "common/interruption.h"
#include "sdk/cli/copy.h"
#include "sdk/cli/network.h"
#include "sdk/cli/print/encode.h"
#include "sdk/cli/print/output.h"

#define JSON_OUTPUT_MAX (16 << 20)

static void capture(void *context, const jiffy_event *event)
{
    struct call *call = context;
    struct buffer *stream = event->type == JIFFY_EVENT_OUTPUT ? &call->output : &call->errors;
    if (!buffer_append_within(stream, event->data, event->size, JSON_OUTPUT_MAX,
                              &call->result.truncated))
        output_need(NULL);
}

bool call_relay(struct call *call, jiffy_process *process, struct relay_options relay,
                const struct options *options, jiffy_error *error)
{
    relay.capture = options->json ? capture : NULL;
    relay.context = call;
    const jiffy_result *result = process ? relay_run(process, &relay, error) : NULL;
    if (result) {
        bool truncated = call->result.truncated || result->truncated;
        call->result = *result;
        call->result.truncated = truncated;
    }
    jiffy_process_close(process);
    return result != NULL;
}

void call_describe_sandbox(struct call *call, jiffy_sandbox *sandbox, const struct options *options)
{
    snprintf(call->id, sizeof(call->id), "%s", jiffy_sandbox_id(sandbox));
    call->statistics = JIFFY_OPTIONS(jiffy_statistics);
    if (options->json || options->disk_quota)
        jiffy_sandbox_statistics(sandbox, &call->statistics, NULL);
}

bool call_make(struct call *call, jiffy_sandbox *sandbox, const struct options *options,
               const char *const *arguments, jiffy_error *error)
{
    if (!copy_all_in(sandbox, options, error) || !interruption_check(error))
        return false;
    jiffy_command command = options_for_command(options, arguments);
    if (!call_relay(call, jiffy_sandbox_spawn(sandbox, &command, error),
                    (struct relay_options){command.flags}, options, error))
        return false;
    call_describe_sandbox(call, sandbox, options);
    /* A guest that does not kill a command in time is ended, with all that is in it. */
    bool may_have_ended = !call->has_clone && call->result.signal == SIGKILL;
    if (!may_have_ended || jiffy_sandbox_check(sandbox, &call->later_error))
        copy_all_out(sandbox, options, &call->later_error);
    return true;
}

static json_t *describe_timings(const struct call *call)
{
    const jiffy_result *result = &call->result;
    const jiffy_statistics *figures = &call->statistics;
    json_t *timings = output_need(json_object());
    if (call->has_clone) {
        output_add_number(timings, "prepare", call->prepare_us);
        output_add_number(timings, "jail", figures->jail_us);
        output_add_number(timings, "restore", figures->restore_us);
        output_add_number(timings, "reseed", figures->reseed_us);
    }
    output_add_number(timings, "start", result->start_us);
    output_add_number(timings, "run", result->run_us);
    if (call->has_clone)
        output_add_number(timings, "teardown", call->teardown_us);
    output_add_number(timings, "total", call->total_us);
    return timings;
}

static void print_json(const struct call *call)
{
    const jiffy_result *result = &call->result;
    const jiffy_statistics *figures = &call->statistics;
    json_t *object =
        output_need(json_pack("{sssi}", "id", call->id, "exit_code", result->exit_code));
    output_add_number(object, "process_id", result->process_id);
    encode_json(object, "stdout", buffer_front(&call->output), buffer_size(&call->output));
    encode_json(object, "stderr", buffer_front(&call->errors), buffer_size(&call->errors));
    json_object_update_new(
        object, json_pack("{sbsbsbsbsb}", "truncated", result->truncated, "timed_out",
                          result->timed_out, "oom_killed", result->oom_killed, "output_limit_hit",
                          result->output_quota_hit, "disk_limit_hit", figures->disk_quota_hit));
    json_object_set_new(object, "timings_us", describe_timings(call));
    json_object_set_new(object, "memory",
                        json_pack("{sssIsIsI}", "restore_mode",
                                  jiffy_restore_name(figures->restore), "pages_mapped",
                                  figures->pages_mapped, "pages_served", figures->pages_served,
                                  "pages_dirtied", figures->pages_dirtied));
    json_object_set_new(object, "network", network_describe_json(figures));
    if (call->later_error.code != JIFFY_OK)
        json_object_set_new(object, "error", output_describe_error(&call->later_error));
    output_json(object);
}

static void print_notes(const struct call *call)
{
    if (call->result.timed_out)
        output_note("the command timed out and was killed; --timeout sets the limit");
    else if (call->result.output_quota_hit)
        output_note("the command wrote too much and was killed; --limit-output sets the limit");
    else if (call->result.oom_killed)
        output_note("the guest ran out of memory and killed a process; --memory sets its size");
    if (call->statistics.disk_quota_hit)
        output_note(
            "the guest wrote too much to its disk, and got errors; --limit-disk sets the limit");
    if (call->later_error.code != JIFFY_OK)
        output_error(&call->later_error);
}

int call_report(struct call *call, const struct options *options, const jiffy_error *error)
{
    if (!error && options->json)
        print_json(call);
    else if (!error)
        print_notes(call);
    buffer_free(&call->output);
    buffer_free(&call->errors);
    if (error)
        return output_error(error);
    /* A command that failed has often not made its files, and its own status says more. */
    bool failed_only_later = call->result.exit_code == 0 && call->later_error.code != JIFFY_OK;
    return failed_only_later ? OUTPUT_EXIT_FAILED : call->result.exit_code;
}
