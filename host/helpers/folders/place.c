/* Finds a guest's paths in the folder. Reads guest-controlled bytes. */
#include "host/helpers/folders/place.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "common/io.h"
#include "common/wire/files/tree.h"

int place_root = -1;

void place_leave(struct place *place)
{
    if (place->parent != place_root)
        io_close(&place->parent);
    place->parent = -1;
}

static bool check_name(const char *name, size_t size)
{
    errno = size > NAME_MAX ? ENAMETOOLONG : EINVAL;
    return size <= NAME_MAX && tree_name_is_plain(name, size);
}

/* One name at a time, since seccomp could not see the flags of openat2. */
bool place_find(struct place *place, const char *path)
{
    *place = (struct place){path, *path ? path : ".", place_root};
    for (const char *slash; (slash = strchr(place->name, '/')); place->name = slash + 1) {
        char name[NAME_MAX + 1];
        size_t size = (size_t)(slash - place->name);
        if (!check_name(place->name, size))
            return false;
        *(char *)mempcpy(name, place->name, size) = '\0';
        int next = openat(place->parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
        place_leave(place);
        if ((place->parent = next) < 0)
            return false;
    }
    return !*path || check_name(place->name, strlen(place->name));
}

bool place_examine(const struct place *place, struct stat *file)
{
    return fstatat(place->parent, place->name, file, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_ordinary(const struct stat *file)
{
    errno = EINVAL;
    return S_ISREG(file->st_mode) || S_ISDIR(file->st_mode);
}

/* Opening a device can have effects of its own, so this looks before as well as after. */
int place_open(const struct place *place, int flags)
{
    struct stat file;
    if (!place_examine(place, &file) || !is_ordinary(&file))
        return -1;
    int fd = openat(place->parent, place->name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0 && (fstat(fd, &file) < 0 || !is_ordinary(&file)))
        io_close(&fd);
    return fd;
}

struct share_status place_describe(const struct stat *file)
{
    return (struct share_status){
        .inode = file->st_ino,
        .size = (uint64_t)file->st_size,
        .blocks = (uint64_t)file->st_blocks,
        .accessed = file->st_atim,
        .modified = file->st_mtim,
        .changed = file->st_ctim,
        .mode = file->st_mode,
        .links = (uint32_t)file->st_nlink,
    };
}
