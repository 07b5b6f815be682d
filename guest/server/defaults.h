/* The image's ENV, WORKDIR and USER, for commands that name none of their own. */
#pragma once

#include "guest/server/command.h"

/* Completes the request, which was parsed from the frame. It may itself bring the defaults. */
bool defaults_apply(const struct channel_frame *frame, struct command_request *request);

/* Of commands that name none; empty for root. */
const char *defaults_user(void);
