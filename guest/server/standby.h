/*
 * A child that is born before a snapshot, with its cgroup and its pipes, and becomes the first
 * command of each clone. Its request goes ahead of the command's input, down the same pipe.
 */
#pragma once

#include "guest/server/command.h"

/* Does nothing if one is waiting, or none can be started. */
void standby_prepare(void);

void standby_dismiss(void);

/* In place of command_start, for this frame's request. False if that has to do it after all. */
bool standby_take(const struct channel_frame *frame, const struct command_request *request,
                  struct command *command);
