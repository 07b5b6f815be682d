/* Checks a jiffy_command and puts it into the agent's terms. Carries guest-controlled failures. */
#include "host/library/agent/request.h"

#include <string.h>

#include "common/error.h"
#include "common/wire/agent.h"
#include "host/library/store/store.h"

/* An agent before version 4 would ignore these, so they go with an operation that it refuses. */
#define LATER_FLAGS (JIFFY_COMMAND_HOLD_INPUT | JIFFY_COMMAND_ALONE)
#define KNOWN_FLAGS                                                                                \
    (JIFFY_COMMAND_INPUT | JIFFY_COMMAND_TERMINAL | JIFFY_COMMAND_MAKE_FOLDER |                    \
     JIFFY_COMMAND_DETACH | JIFFY_COMMAND_LISTED | LATER_FLAGS | REQUEST_OVERRIDES |               \
     REQUEST_BUILTIN | REQUEST_DEFAULTS | REQUEST_AS_USER | REQUEST_VARIABLES)

static uint32_t count_strings(const char *const *strings)
{
    uint32_t count = 0;
    while (strings && strings[count])
        count++;
    return count;
}

static bool append_strings(struct buffer *payload, const char *const *strings)
{
    for (; strings && *strings; strings++)
        if (!buffer_append_string(payload, *strings))
            return false;
    return true;
}

static bool append_line(struct buffer *payload, const char *const *words)
{
    for (; words[1]; words++)
        if (!buffer_append(payload, *words, strlen(*words)) || !buffer_append(payload, " ", 1))
            return false;
    return buffer_append_string(payload, *words);
}

bool request_has_input(const jiffy_command *command)
{
    return (command->flags & (JIFFY_COMMAND_INPUT | JIFFY_COMMAND_HOLD_INPUT)) ||
           command->input_size > 0;
}

static uint32_t translate_flags(const jiffy_command *command)
{
    static const uint32_t pairs[][2] = {
        {JIFFY_COMMAND_TERMINAL, AGENT_EXECUTE_TERMINAL},
        {JIFFY_COMMAND_MAKE_FOLDER, AGENT_EXECUTE_MAKE_FOLDER},
        {JIFFY_COMMAND_DETACH, AGENT_EXECUTE_DETACH},
        {JIFFY_COMMAND_LISTED, AGENT_EXECUTE_LISTED},
        {JIFFY_COMMAND_HOLD_INPUT, AGENT_EXECUTE_HOLD_INPUT},
        {JIFFY_COMMAND_ALONE, AGENT_EXECUTE_ALONE},
        {REQUEST_DEFAULTS, AGENT_EXECUTE_DEFAULTS},
        {REQUEST_VARIABLES, AGENT_EXECUTE_VARIABLES},
        {REQUEST_OVERRIDES, AGENT_EXECUTE_OVERRIDES},
        {REQUEST_BUILTIN, AGENT_EXECUTE_BUILTIN},
    };
    uint32_t flags = request_has_input(command) ? AGENT_EXECUTE_INPUT : 0;
    for (size_t i = 0; i < sizeof(pairs) / sizeof(*pairs); i++)
        flags |= command->flags & pairs[i][0] ? pairs[i][1] : 0;
    return flags;
}

/* The agent's operation that goes ahead of the arguments, or NULL. */
static const char *choose_prefix(const jiffy_command *command)
{
    if (command->session)
        return AGENT_SHELL;
    if (command->flags & REQUEST_AS_USER)
        return AGENT_AS_USER;
    return command->flags & LATER_FLAGS ? AGENT_PROGRAM : NULL;
}

/* The message leaves the entry out, since it may be a secret. */
bool request_check_environment(const char *const *settings, jiffy_error *error)
{
    for (uint32_t i = 0; settings && settings[i]; i++)
        if (settings[i][0] == '=' || !strchr(settings[i], '='))
            return error_set(error, JIFFY_ERROR_INVALID,
                             "environment entry %u is malformed; write it as NAME=VALUE", i + 1);
    return true;
}

bool request_encode(const jiffy_command *command, struct buffer *payload, jiffy_error *error)
{
    const char *prefix = choose_prefix(command);
    struct agent_execute execute = {
        .timeout_ms = command->timeout_ms,
        .flags = translate_flags(command) | (prefix ? AGENT_EXECUTE_BUILTIN : 0),
        .window = {command->rows, command->columns},
        .argument_count = count_strings(command->arguments),
        .environment_count = count_strings(command->environment),
    };
    if (execute.argument_count == 0)
        return error_set(error, JIFFY_ERROR_INVALID, "the command is empty; name a program");
    if (command->flags & ~KNOWN_FLAGS)
        return error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                         "a flag of the command is unknown to this release; upgrade libjiffy");
    if (!request_check_environment(command->environment, error) ||
        (command->session && !store_check_name("session", command->session, true, error)))
        return false;

    execute.argument_count = (prefix != NULL) + (command->session ? 2 : execute.argument_count);
    if (!buffer_append(payload, &execute, sizeof(execute)) ||
        !buffer_append_string(payload, command->folder ? command->folder : "") ||
        !buffer_append_string(payload, command->user ? command->user : "") ||
        (prefix && !buffer_append_string(payload, prefix)) ||
        (command->session && !buffer_append_string(payload, command->session)) ||
        !(command->session ? append_line : append_strings)(payload, command->arguments) ||
        !append_strings(payload, command->environment))
        return error_memory(error);
    if (buffer_size(payload) > AGENT_REQUEST_MAX)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "the arguments and the environment exceed %d MiB; "
                         "pass large data on standard input",
                         AGENT_REQUEST_MAX >> 20);
    return true;
}

jiffy_command request_builtin(const char *const *arguments)
{
    return JIFFY_OPTIONS(jiffy_command, .arguments = arguments, .timeout_ms = REQUEST_TIMEOUT_MS,
                         .flags = REQUEST_BUILTIN);
}

jiffy_command request_stream(const char *const *arguments)
{
    return JIFFY_OPTIONS(jiffy_command, .arguments = arguments,
                         .flags = REQUEST_BUILTIN | JIFFY_COMMAND_INPUT);
}

void request_act_as(jiffy_command *builtin, const char *user)
{
    if (!user)
        return;
    builtin->user = user;
    /* The agent would make that folder as root. */
    builtin->flags = (builtin->flags | REQUEST_AS_USER) & ~JIFFY_COMMAND_MAKE_FOLDER;
}

bool request_check_builtin(const jiffy_command *command, const jiffy_result *result,
                           jiffy_error *error)
{
    const char *name = command->arguments[0],
               *path = command->arguments[1] ? command->arguments[1] : "";
    if (result->output_quota_hit)
        return error_set(error, JIFFY_ERROR_LIMIT,
                         "cannot %s '%s': it is larger than the limit of %llu bytes", name, path,
                         (unsigned long long)command->output_quota);
    if (result->timed_out)
        return error_set(error, JIFFY_ERROR_LIMIT, "the guest did not %s '%s' in time", name, path);
    return result->exit_code == 0 ||
           error_set(error, JIFFY_ERROR_GUEST, "the guest failed to %s '%s', with status %d%s",
                     name, path, result->exit_code,
                     result->oom_killed ? ", for lack of memory" : "");
}
