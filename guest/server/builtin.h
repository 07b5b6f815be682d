/* File operations that run like commands, so that they work in an image that has no programs. */
#pragma once

#include "common/wire/files/tree.h"
#include "guest/server/user.h"

/* Runs in the command's process, as root. What it creates belongs to `owner`. */
bool builtin_run(char **arguments, const struct user *owner, struct tree_stream *stream);
