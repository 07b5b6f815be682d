/* The builtin that reports what changes in a folder, until its input ends. */
#pragma once

#include "common/wire/files/tree.h"
#include "guest/server/user.h"

bool watch_folder(char **operands, const struct user *owner, struct tree_stream *stream);
