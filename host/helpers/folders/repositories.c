/* Keeps a guest from planting what git on the host would run. Reads guest-controlled paths. */
#include "host/helpers/folders/repositories.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/io.h"
#include "common/wire/files/guard.h"
#include "common/wire/files/tree.h"
#include "host/helpers/folders/configuration.h"
#include "host/helpers/folders/handles.h"
#include "host/helpers/folders/quota.h"

#define OWN_MAX 1024 /* the oldest then counts as the host's */
#define CONFIGURATION_SIZE_MAX (64 << 10)

/* What git links to, to find out whether a file system has links. */
#define PROBE_TARGET "testing"

static bool is_guarded;
static struct stat own[OWN_MAX];
static size_t own_count;

void repositories_init(bool guards)
{
    is_guarded = guards;
    own_count = 0;
}

void repositories_note_folder(const struct place *place)
{
    if (guard_classify(place->path, NULL) == GUARD_REPOSITORY &&
        place_examine(place, &own[own_count % OWN_MAX]))
        own_count++;
}

static bool is_own(const char *path, size_t length)
{
    char repository[SHARE_PATH_SIZE];
    struct place place;
    struct stat folder;
    *(char *)mempcpy(repository, path, length) = '\0';
    bool is_found =
        place_find(&place, repository) && place_examine(&place, &folder) && S_ISDIR(folder.st_mode);
    place_leave(&place);
    for (size_t i = 0; is_found && i < own_count && i < OWN_MAX; i++)
        if (own[i].st_dev == folder.st_dev && own[i].st_ino == folder.st_ino)
            return true;
    return false;
}

/* `rest` is what follows .git in the path. */
static bool is_harmless_in_own(enum repositories_action action, const char *rest)
{
    return action == REPOSITORIES_REMOVE || action == REPOSITORIES_ATTRIBUTES ||
           (action == REPOSITORIES_MAKE_FOLDER && strcmp(rest, "/hooks") == 0) ||
           (action == REPOSITORIES_WRITE && fnmatch("/hooks/*.sample", rest, FNM_PATHNAME) == 0);
}

/*
 * A folder that is moved in could bring a submodule's settings along, and git on the host would
 * write through a link.
 */
bool repositories_allow(enum repositories_action action, const char *path)
{
    size_t length = 0;
    enum guard_zone zone = is_guarded ? guard_classify(path, &length) : GUARD_OUTSIDE;
    bool is_allowed = zone == GUARD_OUTSIDE ||
                      (zone == GUARD_CONTENTS && action != REPOSITORIES_OTHER) ||
                      (zone == GUARD_REPOSITORY && action == REPOSITORIES_MAKE_FOLDER) ||
                      (is_harmless_in_own(action, path + length) && is_own(path, length));
    bool may_make_file = action == REPOSITORIES_WRITE || action == REPOSITORIES_OTHER;
    errno = EROFS;
    return is_allowed && !(is_guarded && may_make_file && guard_is_stray_head(path));
}

bool repositories_allow_symlink(const char *path, const char *target)
{
    bool is_probe =
        strcmp(target, PROBE_TARGET) == 0 && guard_classify(path, NULL) == GUARD_CONTENTS;
    return is_probe || repositories_allow(REPOSITORIES_OTHER, path);
}

bool repositories_is_own_configuration(const char *path)
{
    size_t length;
    return is_guarded && guard_classify(path, &length) == GUARD_SETTINGS &&
           strcmp(path + length, "/config") == 0 && is_own(path, length);
}

/* A copy takes the draft's place first, since the guest may still have the draft open. */
bool repositories_configure(const struct place *draft, const struct place *configuration)
{
    static const char copy[] = "config.worktree"; /* guarded too, and unused by default */
    static char text[CONFIGURATION_SIZE_MAX + 1];
    struct stat file, replaced, made;
    int fd = place_open(draft, O_RDONLY);
    ssize_t size = fd >= 0 && fstat(fd, &file) == 0 ? pread(fd, text, sizeof(text), 0) : -1;
    io_close(&fd);
    if (size < 0)
        return false;
    errno = EROFS;
    if (size > CONFIGURATION_SIZE_MAX || !configuration_is_harmless(text, (size_t)size) ||
        !quota_admits((uint64_t)size))
        return false;

    int parent = configuration->parent;
    bool replaces = place_examine(configuration, &replaced);
    fd = openat(parent, copy, O_WRONLY | O_CREAT | O_EXCL, file.st_mode & DEFFILEMODE);
    if (fd < 0)
        return false;
    bool is_done = io_write_at(fd, text, (size_t)size, 0) && fstat(fd, &made) == 0 &&
                   renameat(parent, copy, parent, configuration->name) == 0;
    io_close(&fd);
    if (!is_done) {
        int error_number = errno;
        unlinkat(parent, copy, 0);
        errno = error_number;
        return false;
    }
    quota_count(TREE_ENTRY_COST + quota_size_of(&made));
    if (replaces)
        handles_note_removal(&replaced);
    if (unlinkat(draft->parent, draft->name, 0) == 0)
        handles_note_removal(&file);
    return true;
}
