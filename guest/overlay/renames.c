/* Folders that the guest has renamed in an overlay. */
#include "guest/overlay/renames.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#include "common/io.h"
#include "common/wire/files/tree_entry.h"

bool renames_has_moved(int upper)
{
    return fgetxattr(upper, "trusted.overlay.redirect", NULL, 0) >= 0;
}

static bool secure_folder(int guest, int upper, bool has_moved);

/* Any change has the overlay make its copy, even one to the times that a file has. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool secure_entry(int guest, int upper, const char *name, bool has_moved)
{
    struct stat file;
    bool is_own = fstatat(upper, name, &file, AT_SYMLINK_NOFOLLOW) == 0;
    if (!is_own && (fstatat(guest, name, &file, AT_SYMLINK_NOFOLLOW) < 0 ||
                    utimensat(guest, name, (struct timespec[]){file.st_atim, file.st_mtim},
                              AT_SYMLINK_NOFOLLOW) < 0))
        return false;
    if (!S_ISDIR(file.st_mode))
        return true;
    int inner_guest = openat(guest, name, TREE_FOLDER_FLAGS),
        inner = openat(upper, name, TREE_FOLDER_FLAGS);
    bool is_done = inner_guest >= 0 && inner >= 0 &&
                   secure_folder(inner_guest, inner, has_moved || renames_has_moved(inner));
    io_close(&inner_guest);
    io_close(&inner);
    return is_done;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool secure_folder(int guest, int upper, bool has_moved)
{
    struct dirent **children = NULL;
    int count = scandirat(has_moved ? guest : upper, ".", &children, NULL, NULL);
    bool is_done = count >= 0;
    for (int i = 0; i < count; free(children[i++])) {
        const char *name = children[i]->d_name;
        if (is_done && tree_name_is_plain(name, strlen(name)))
            is_done = secure_entry(guest, upper, name, has_moved);
    }
    free(children);
    return is_done;
}

bool renames_secure(int guest, int upper)
{
    return secure_folder(guest, upper, false);
}
