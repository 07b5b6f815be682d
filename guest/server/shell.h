/*
 * Shell sessions. Each line gets a new shell, which first takes up what the last one left in the
 * session's file. So a line can be killed like any command, and the session goes on.
 */
#pragma once

#include "guest/server/user.h"

#define SHELL_PREFERRED "bash"
#define SHELL_OTHERWISE "/bin/sh"

/*
 * In the command's process, while it is still root. `settings` are the command's own variables.
 * Returns the arguments, with the first left for the shell's name; or NULL with errno.
 */
char **shell_prepare(const char *session, const struct user *user, char *line, char **settings,
                     bool names_folder);
