/*
 * Keeps a guest from planting what git on the host would run, as common/wire/files/guard.h defines
 * it.
 *
 * In a repository of the host's, settings are read-only. So that `git init` and `git clone` work,
 * one that the guest has made may have sample hooks, and a configuration that runs nothing.
 */
#pragma once

#include "host/helpers/folders/place.h"

enum repositories_action {
    REPOSITORIES_WRITE,      /* create or write a regular file, or give one this name */
    REPOSITORIES_MOVE,       /* give the regular file that has this name another */
    REPOSITORIES_ATTRIBUTES, /* change its mode or its times */
    REPOSITORIES_REMOVE,
    REPOSITORIES_MAKE_FOLDER,
    REPOSITORIES_OTHER, /* make a link or a special file, or move one of those or a folder */
};

void repositories_init(bool is_guarded);

/* Sets errno if it does not. */
bool repositories_allow(enum repositories_action action, const char *path);
bool repositories_allow_symlink(const char *path, const char *target);

/* After the guest has made this folder. */
void repositories_note_folder(const struct place *place);

/* Whether it is the configuration of a repository that the guest has made. */
bool repositories_is_own_configuration(const char *path);

/* In place of a rename onto one of those. Fails with errno unless the draft is harmless. */
bool repositories_configure(const struct place *draft, const struct place *configuration);
