/* The emulated host's two disks: sparse ext4 files below Jiffy's state folder. */
#include "host/emulate/disks.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/error.h"
#include "common/paths.h"
#include "host/emulate/ext4.h"

#define DISK_SIZE ((off_t)64 << 30)

static bool open_nameless(int *fd, const char *folder, jiffy_error *error)
{
    char path[PATH_MAX];
    if (!paths_format(path, error, "%s/scratch-XXXXXX", folder))
        return false;
    *fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (*fd < 0 && errno == EOPNOTSUPP && (*fd = mkostemp(path, O_CLOEXEC)) >= 0)
        unlink(path);
    if (*fd < 0)
        return error_system(error, "cannot create a disk in %s", folder);
    return ext4_format(*fd, DISK_SIZE, false, folder, error);
}

static bool lock(int fd, const char *path, jiffy_error *error)
{
    int result = flock(fd, LOCK_EX | LOCK_NB);
    if (result < 0 && errno == EWOULDBLOCK) {
        fputs("jiffy: waiting for another emulated host to release the state disk; "
              "--fresh runs without it\n",
              stderr);
        result = flock(fd, LOCK_EX);
    }
    return result == 0 || error_system(error, "cannot lock %s", path);
}

/* The disk gets its name only when it is whole. If two calls make one, the first one wins. */
static bool create_state(const char *path, const char *folder, jiffy_error *error)
{
    char partial[PATH_MAX];
    if (!paths_format(partial, error, "%s.partial", path))
        return false;
    int guard = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (guard < 0 || flock(guard, LOCK_EX) < 0)
        return error_system(error, "cannot lock %s", folder);
    bool exists = access(path, F_OK) == 0;
    if (!exists) {
        unlink(partial);
        int fd = open(partial, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        exists = (fd >= 0 || error_system(error, "cannot create %s", partial)) &&
                 ext4_format(fd, DISK_SIZE, true, folder, error) &&
                 (rename(partial, path) == 0 || error_system(error, "cannot create %s", path));
        unlink(partial);
        if (fd >= 0)
            close(fd);
    }
    close(guard);
    return exists;
}

static bool open_state(int *fd, const char *folder, jiffy_error *error)
{
    char path[PATH_MAX];
    if (!paths_format(path, error, "%s/state.ext4", folder) || !create_state(path, folder, error))
        return false;
    if ((*fd = open(path, O_RDWR | O_CLOEXEC)) < 0)
        return error_system(error, "cannot open %s", path);
    return lock(*fd, path, error);
}

bool disks_open(struct disks *disks, bool fresh, jiffy_error *error)
{
    char folder[PATH_MAX];
    return paths_state(folder, "emulate", error) && paths_make_folder(folder, error) &&
           (fresh ? open_nameless : open_state)(&disks->state, folder, error) &&
           open_nameless(&disks->scratch, folder, error);
}
