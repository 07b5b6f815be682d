/* The operations that make, move and remove names. Reads guest-controlled values. */
#include "host/helpers/folders/naming.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/wire/files/tree.h"
#include "host/helpers/folders/handles.h"
#include "host/helpers/folders/quota.h"
#include "host/helpers/folders/reading.h"
#include "host/helpers/folders/repositories.h"
#include "host/helpers/folders/writing.h"

static bool count_new_name(struct call *call)
{
    quota_count(TREE_ENTRY_COST);
    return reading_status(call);
}

bool naming_make(struct call *call)
{
    const struct place *place = &call->place;
    mode_t type = call->request.mode & S_IFMT, mode = call->request.mode & WRITING_MODES;
    errno = EPERM;
    if ((type != S_IFDIR && type != S_IFIFO && type != S_IFSOCK) ||
        !repositories_allow(type == S_IFDIR ? REPOSITORIES_MAKE_FOLDER : REPOSITORIES_OTHER,
                            call->path) ||
        !quota_admits(TREE_ENTRY_COST))
        return false;
    if (type != S_IFDIR)
        return mknodat(place->parent, place->name, type | mode, 0) == 0 && count_new_name(call);
    if (mkdirat(place->parent, place->name, mode) < 0)
        return false;
    repositories_note_folder(place);
    return count_new_name(call);
}

bool naming_symlink(struct call *call)
{
    return repositories_allow_symlink(call->path, call->other) && quota_admits(TREE_ENTRY_COST) &&
           symlinkat(call->other, call->place.parent, call->place.name) == 0 &&
           count_new_name(call);
}

static bool may_move(const struct place *source, const struct place *destination, struct stat *file)
{
    if (!place_examine(source, file))
        return false;
    bool is_regular = S_ISREG(file->st_mode);
    return repositories_allow(is_regular ? REPOSITORIES_MOVE : REPOSITORIES_OTHER, source->path) &&
           repositories_allow(is_regular ? REPOSITORIES_WRITE : REPOSITORIES_OTHER,
                              destination->path);
}

/* A second name would keep a set-id program or a device that the host then removes. */
static bool may_have_second_name(const struct stat *file)
{
    errno = EPERM;
    return !(file->st_mode & (S_ISUID | S_ISGID)) && !S_ISCHR(file->st_mode) &&
           !S_ISBLK(file->st_mode);
}

bool naming_link(struct call *call)
{
    struct place source;
    struct stat file;
    bool is_linked =
        place_find(&source, call->other) && may_move(&source, &call->place, &file) &&
        may_have_second_name(&file) && quota_admits(TREE_ENTRY_COST) &&
        linkat(source.parent, source.name, call->place.parent, call->place.name, 0) == 0;
    place_leave(&source);
    return is_linked && count_new_name(call);
}

static bool move(const struct place *source, const struct place *destination, unsigned flags)
{
    struct stat file, replaced;
    if (repositories_is_own_configuration(destination->path))
        return repositories_allow(REPOSITORIES_MOVE, source->path) &&
               repositories_configure(source, destination);
    bool replaces = place_examine(destination, &replaced);
    if (!may_move(source, destination, &file) ||
        renameat2(source->parent, source->name, destination->parent, destination->name, flags) < 0)
        return false;
    if (replaces && replaced.st_ino != file.st_ino)
        handles_note_removal(&replaced);
    return true;
}

bool naming_rename(struct call *call)
{
    struct place source;
    bool is_moved = place_find(&source, call->other) &&
                    move(&source, &call->place, call->request.flags & RENAME_NOREPLACE);
    place_leave(&source);
    return is_moved && reading_status(call);
}

bool naming_remove(struct call *call)
{
    struct stat file;
    if (!place_examine(&call->place, &file) ||
        !repositories_allow(REPOSITORIES_REMOVE, call->path) ||
        unlinkat(call->place.parent, call->place.name,
                 S_ISDIR(call->request.mode) ? AT_REMOVEDIR : 0) < 0)
        return false;
    handles_note_removal(&file);
    return true;
}
