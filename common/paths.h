/* Where Jiffy's state and its installed helper files are. */
#pragma once

#include <limits.h>

#include "sdk/include/jiffy.h"

/* Formats a path, and fails if it is too long. */
__attribute__((format(printf, 3, 4))) bool paths_format(char path[PATH_MAX], jiffy_error *error,
                                                        const char *format, ...);

/* `relative` below $JIFFY_HOME, which is by default jiffy in the XDG data folder. */
bool paths_state(char path[PATH_MAX], const char *relative, jiffy_error *error);

/* Creates a folder and its parents, for their owner alone. */
bool paths_make_folder(const char *path, jiffy_error *error);

/* A file in $JIFFY_LIBEXEC, which is by default libexec/jiffy of the installation in use. */
bool paths_helper(char path[PATH_MAX], const char *name, jiffy_error *error);

/* A program that comes with this extra of the Python package: in $JIFFY_SCRIPTS, or else on PATH.
 */
bool paths_companion(char path[PATH_MAX], const char *name, const char *extra, jiffy_error *error);
