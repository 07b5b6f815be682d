/* Checks a jiffy_command and puts it into the agent's terms. */
#pragma once

#include "common/buffer.h"
#include "sdk/include/jiffy.h"

#define REQUEST_BUILTIN (1u << 31) /* beside the JIFFY_COMMAND_ flags */
#define REQUEST_DEFAULTS (1u << 30)
#define REQUEST_AS_USER (1u << 29) /* a builtin has the permissions of the command's user */
#define REQUEST_VARIABLES (1u << 28)
#define REQUEST_OVERRIDES (1u << 27)
#define REQUEST_TIMEOUT_MS 600000
#define REQUEST_SIZE_LIMIT (1ULL << 30) /* the default for what comes out of a guest */

/* One of the agent's own operations, which common/wire/agent.h lists, and whether it succeeded. */
jiffy_command request_builtin(const char *const *arguments);
/* The same with input and no time-out, for one that lasts as long as its connection. */
jiffy_command request_stream(const char *const *arguments);
/* NULL leaves it as it is, and the empty name stands for the image's user. */
void request_act_as(jiffy_command *builtin, const char *user);
bool request_check_builtin(const jiffy_command *command, const jiffy_result *result,
                           jiffy_error *error);

/* Appends the payload of an EXECUTE frame. */
bool request_encode(const jiffy_command *command, struct buffer *payload, jiffy_error *error);
bool request_has_input(const jiffy_command *command);
bool request_check_environment(const char *const *settings, jiffy_error *error);
