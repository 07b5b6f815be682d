/* Volumes. A snapshot has found their slots empty, so each clone has the kernel look again. */
#include "guest/server/volume.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/wire/layout.h"

#define DRIVER "/sys/bus/platform/drivers/virtio-mmio/"
#define DEVICE "LNRO0005:%02x"
#define DISK_PATH_SIZE 32

static unsigned slot_of(const char *volume)
{
    return LAYOUT_SLOT_VOLUMES + (unsigned)strtoul(volume, NULL, 10);
}

static bool tell_driver(const char *file, unsigned slot)
{
    int fd = open(file, O_WRONLY);
    return fd >= 0 && dprintf(fd, DEVICE, slot) > 0 && close(fd) == 0;
}

static bool find_disk(unsigned slot, char disk[DISK_PATH_SIZE])
{
    char pattern[128];
    glob_t found;
    snprintf(pattern, sizeof(pattern), DRIVER DEVICE "/virtio*/block/*", slot);
    if (glob(pattern, 0, NULL, &found) != 0) {
        errno = ENODEV;
        return false;
    }
    snprintf(disk, DISK_PATH_SIZE, "/dev/%s", basename(found.gl_pathv[0]));
    globfree(&found);
    return true;
}

/* As in Docker, an empty volume takes the owner of the folder that it hides. */
static bool adopt_if_empty(const char *path, const struct stat *hidden)
{
    struct dirent **entries;
    return scandir(path, &entries, NULL, NULL) > 2 ||
           (chown(path, hidden->st_uid, hidden->st_gid) == 0 &&
            chmod(path, hidden->st_mode & ALLPERMS) == 0);
}

bool volume_mount(char **operands, const struct user *owner, struct tree_stream *stream)
{
    unsigned slot = slot_of(operands[0]);
    const char *path = operands[1];
    bool is_read_only = strcmp(operands[2], "ro") == 0;
    char disk[DISK_PATH_SIZE];
    struct stat hidden;
    user_make_folders(path, owner);
    if ((find_disk(slot, disk) || (tell_driver(DRIVER "bind", slot) && find_disk(slot, disk))) &&
        stat(path, &hidden) == 0 &&
        mount(disk, path, "ext4", MS_NOATIME | (is_read_only ? MS_RDONLY : 0),
              "no_prefetch_block_bitmaps") == 0 &&
        (is_read_only || adopt_if_empty(path, &hidden)))
        return true;
    bool needs_recovery = errno == EROFS && is_read_only;
    tree_fail(stream, "mount a volume on", path);
    if (needs_recovery)
        snprintf(stream->failure, sizeof(stream->failure),
                 "the last writer of the volume for '%.200s' was killed; use it once without :ro",
                 path);
    return false;
}

bool volume_unmount(char **operands, const struct user *owner, struct tree_stream *stream)
{
    char disk[DISK_PATH_SIZE];
    (void)owner;
    /* The disk does not open alone while it is mounted anywhere else. */
    return (chdir("/") == 0 && umount(operands[1]) == 0 && find_disk(slot_of(operands[0]), disk) &&
            open(disk, O_RDONLY | O_EXCL) >= 0 &&
            tell_driver(DRIVER "unbind", slot_of(operands[0]))) ||
           tree_fail(stream, "unmount the volume on", operands[1]);
}

/* Through a mount of its own, since the guest may have moved or hidden the first. */
static bool write_out(const char *disk, bool freezes)
{
    int context = fsopen("ext4", 0);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", disk, 0) < 0)
        return false;
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return errno == EACCES || errno == EBUSY; /* it is read-only */
    int root = openat(fsmount(context, 0, 0), ".", O_RDONLY);
    /* Freezing also empties the journal, which a read-only user could not replay. */
    return root >= 0 && syncfs(root) == 0 && (!freezes || ioctl(root, FIFREEZE) == 0);
}

static bool write_all_out(bool freezes, struct tree_stream *stream)
{
    bool written = true;
    for (unsigned slot = LAYOUT_SLOT_VOLUMES; slot < LAYOUT_SLOT_COUNT; slot++) {
        char disk[DISK_PATH_SIZE];
        if (find_disk(slot, disk) && !write_out(disk, freezes))
            written = tree_fail(stream, "write out the volume", disk);
    }
    return written;
}

bool volume_sync(char **operands, const struct user *owner, struct tree_stream *stream)
{
    (void)operands, (void)owner;
    return write_all_out(false, stream);
}

bool volume_seal(char **operands, const struct user *owner, struct tree_stream *stream)
{
    (void)operands, (void)owner;
    return write_all_out(true, stream);
}
