/* Checks a jiffy_command and puts it into the agent's terms. */
#pragma once

#include "guest/buffer.h"
#include "sdk/include/jiffy.h"

/* Appends the payload of an EXECUTE frame. */
bool request_encode(const jiffy_command *command, struct buffer *payload, jiffy_error *error);
bool request_has_input(const jiffy_command *command);
