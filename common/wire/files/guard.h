/*
 * Tells which files would have git run a program on the host. git does that unasked, from a shell's
 * prompt or an editor, so by default a guest cannot write them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum guard_zone {
    GUARD_OUTSIDE,
    GUARD_REPOSITORY, /* a .git itself, which as a file or a link would lead to other settings */
    GUARD_CONTENTS,   /* its objects, its index and so on */
    GUARD_SETTINGS,   /* its hooks and configuration, or those of a submodule or a worktree */
};

/* Unless it is outside, sets `repository`, if given, to the length of the path to its .git. */
enum guard_zone guard_classify(const char *path, size_t *repository);

/* A file named HEAD outside any .git, which can make git take its folder for a repository. */
bool guard_is_stray_head(const char *path);
