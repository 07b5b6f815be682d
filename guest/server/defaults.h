/* The folder, user and variables of commands that name none: the image's, and the sandbox's. */
#pragma once

#include "guest/server/command.h"

/* Completes the request, which may itself bring defaults. */
bool defaults_apply(struct command_request *request);

/* Of commands that name none; empty for root. */
const char *defaults_user(void);
