/* The jiffy_sandbox functions, for either kind of sandbox. */
#include "host/library/sandbox/sandbox.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "host/library/agent/process.h"
#include "host/library/agent/request.h"
#include "host/library/system/cancel.h"
#include "host/library/system/host.h"

#define CACHE_PREFIX "cache@"
#define ID_BYTES 6
#define DEFAULT_CALL_TIMEOUT_MS 60000

const jiffy_command sandbox_default_call = {sizeof(jiffy_command), JIFFY_STRINGS("/bin/true"),
                                            .timeout_ms = DEFAULT_CALL_TIMEOUT_MS};

bool sandbox_make_id(char id[STORE_NAME_MAX], jiffy_error *error)
{
    uint8_t bytes[ID_BYTES];
    if (!host_random(bytes, sizeof(bytes), error))
        return false;
    for (size_t i = 0; i < sizeof(bytes); i++)
        snprintf(&id[2 * i], 3, "%02x", bytes[i]);
    return true;
}

void sandbox_release(jiffy_sandbox *sandbox)
{
    if (--sandbox->references == 0)
        sandbox->driver->destroy(sandbox);
}

void sandbox_set_network(jiffy_sandbox *sandbox, struct network_plan *plan)
{
    plan->older = atomic_exchange(&sandbox->network, plan);
}

/* What a process holds of its sandbox. */
struct tie {
    jiffy_sandbox *sandbox;
    int hold;
};

static void explain(void *context, jiffy_error *error)
{
    const struct tie *tie = context;
    tie->sandbox->driver->act(tie->sandbox, SANDBOX_EXPLAIN, error);
}

static bool abandon(void *context)
{
    const struct tie *tie = context;
    jiffy_error error;
    return tie->sandbox->driver->act(tie->sandbox, SANDBOX_ABANDON, &error) ||
           error.code != JIFFY_ERROR_STATE;
}

static void untie(void *context)
{
    struct tie *tie = context;
    tie->sandbox->driver->disconnect(tie->sandbox, tie->hold);
    sandbox_release(tie->sandbox);
    free(tie);
}

jiffy_process *jiffy_sandbox_spawn(jiffy_sandbox *sandbox, const jiffy_command *command,
                                   jiffy_error *error)
{
    struct tie *tie = malloc(sizeof(*tie));
    if (!tie) {
        error_memory(error);
        return NULL;
    }
    int connection = sandbox->driver->connect(sandbox, &tie->hold, error);
    if (connection < 0) {
        free(tie);
        return NULL;
    }
    tie->sandbox = sandbox;
    sandbox->references++;
    struct process_owner owner = {tie,
                                  explain,
                                  abandon,
                                  untie,
                                  sandbox->patience_ms,
                                  sandbox->id,
                                  sandbox->end_fd >= 0 ? &sandbox->end_fd : NULL};
    return process_open(connection, command, &owner, error);
}

jiffy_result *sandbox_run(jiffy_sandbox *sandbox, const jiffy_command *command,
                          void (*observe)(void *context, const jiffy_event *event), void *context,
                          jiffy_error *error)
{
    jiffy_command checked;
    if (!error_check_options(&checked, sizeof(checked), command, error))
        return NULL;
    jiffy_process *process = jiffy_sandbox_spawn(sandbox, &checked, error);
    if (!process)
        return NULL;
    struct process_collection plan = {checked.input, checked.input_size,
                                      checked.flags & JIFFY_COMMAND_HOLD_INPUT, observe, context};
    if (checked.input_size == 0 && !plan.holds_input)
        jiffy_process_close_input(process);
    jiffy_result *result = process_collect(process, &plan, error);
    if (!result && !cancel_check(NULL))
        jiffy_process_signal(process, SIGKILL);
    jiffy_process_close(process);
    return result;
}

jiffy_result *jiffy_sandbox_run(jiffy_sandbox *sandbox, const jiffy_command *command,
                                jiffy_error *error)
{
    return sandbox_run(sandbox, command, NULL, NULL, error);
}

bool sandbox_run_builtin(jiffy_sandbox *sandbox, const jiffy_command *command, jiffy_error *error)
{
    jiffy_result *result = jiffy_sandbox_run(sandbox, command, error);
    bool succeeded = result && request_check_builtin(command, result, error);
    jiffy_result_free(result);
    return succeeded;
}

bool sandbox_warm_up(jiffy_sandbox *sandbox, jiffy_error *error)
{
    jiffy_result *result = jiffy_sandbox_run(sandbox, &sandbox_default_call, error);
    jiffy_result_free(result);
    return result != NULL;
}

const char *jiffy_sandbox_id(const jiffy_sandbox *sandbox)
{
    return sandbox->id;
}

bool jiffy_sandbox_statistics(jiffy_sandbox *sandbox, jiffy_statistics *statistics,
                              jiffy_error *error)
{
    struct sandbox_status status;
    return sandbox->driver->status(sandbox, &status, error) &&
           error_hand_out(statistics, &status.statistics, sizeof(status.statistics), error);
}

bool jiffy_sandbox_get_options(jiffy_sandbox *sandbox, jiffy_sandbox_options *options,
                               jiffy_error *error)
{
    struct sandbox_status status;
    if (sandbox->options)
        status.options = *sandbox->options;
    else if (!sandbox->driver->status(sandbox, &status, error))
        return false;
    const struct network_plan *network = sandbox->network;
    status.options.network = network ? network->inherited : NULL;
    status.options.volumes = status.options.labels = status.options.environment = NULL;
    status.options.folder = status.options.user = NULL;
    return error_hand_out(options, &status.options, sizeof(status.options), error);
}

bool jiffy_sandbox_pause(jiffy_sandbox *sandbox, jiffy_error *error)
{
    return sandbox->driver->act(sandbox, SANDBOX_PAUSE, error);
}

bool jiffy_sandbox_resume(jiffy_sandbox *sandbox, jiffy_error *error)
{
    return sandbox->driver->act(sandbox, SANDBOX_RESUME, error);
}

bool jiffy_sandbox_reset(jiffy_sandbox *sandbox, jiffy_error *error)
{
    return sandbox->driver->act(sandbox, SANDBOX_RESET, error);
}

bool jiffy_sandbox_hibernate(jiffy_sandbox *sandbox, jiffy_error *error)
{
    return sandbox->driver->act(sandbox, SANDBOX_HIBERNATE, error);
}

bool jiffy_sandbox_wake(jiffy_sandbox *sandbox, const jiffy_secret *const *given,
                        jiffy_error *error)
{
    struct network_plan *plan;
    const jiffy_network_options network = JIFFY_OPTIONS(jiffy_network_options, .secrets = given);
    if (!network_plan_parse(&network, &plan, error))
        return false;
    const struct proxy_start *secrets = network_plan_secrets(plan);
    bool is_taken = !secrets || !sandbox->driver->take_secrets ||
                    sandbox->driver->take_secrets(sandbox, secrets, error);
    network_plan_free(plan);
    return is_taken && jiffy_sandbox_resume(sandbox, error);
}

int jiffy_sandbox_fd(const jiffy_sandbox *sandbox)
{
    return sandbox->end_fd;
}

bool jiffy_sandbox_check(jiffy_sandbox *sandbox, jiffy_error *error)
{
    return sandbox->driver->act(sandbox, SANDBOX_CHECK, error);
}

jiffy_snapshot *jiffy_sandbox_checkpoint(jiffy_sandbox *sandbox, const char *name,
                                         jiffy_error *error)
{
    bool is_cached = name && strncmp(name, CACHE_PREFIX, strlen(CACHE_PREFIX)) == 0;
    if (name && (!store_check_name("snapshot", name, !is_cached, error) ||
                 !store_check_free(STORE_SNAPSHOT, name, error)))
        return NULL;
    jiffy_snapshot *saved = sandbox->driver->checkpoint(sandbox, false, error);
    if (!saved || !name)
        return saved;

    jiffy_snapshot *named =
        stored_adopt(STORE_SNAPSHOT, name, saved->manifest, saved->contents.layers, error);
    jiffy_snapshot_close(saved);
    if (named && stored_publish(named, false, error))
        return named;
    jiffy_snapshot_close(named);
    return NULL;
}

void jiffy_sandbox_stop(jiffy_sandbox *sandbox)
{
    sandbox->driver->act(sandbox, SANDBOX_STOP, NULL);
}

void jiffy_sandbox_close(jiffy_sandbox *sandbox)
{
    if (sandbox)
        sandbox->close(sandbox);
}
