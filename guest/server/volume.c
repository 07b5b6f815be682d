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
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/wire/layout.h"
#include "guest/server/shares.h"

#define DRIVER "/sys/bus/platform/drivers/virtio-mmio/"
#define DEVICE "LNRO0005:%02x"
#define DISK_PATH_SIZE 32

/*
 * The device of each slot with a writable volume, or 0. The agent's children share this with it, so
 * that writing them out needs neither /sys nor /dev, which a command can remove.
 */
static dev_t *mounted;

bool volume_init(void)
{
    mounted = mmap(NULL, LAYOUT_SLOT_COUNT * sizeof(*mounted), PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return mounted != MAP_FAILED;
}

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

/* A link may lead to the root, where a mount would be out of every process's sight. */
static bool can_be_covered(const char *path, struct stat *hidden)
{
    struct stat root;
    if (stat(path, hidden) < 0 || stat("/", &root) < 0)
        return false;
    errno = EINVAL;
    return hidden->st_dev != root.st_dev || hidden->st_ino != root.st_ino;
}

bool volume_mount(char **operands, const struct user *owner, struct tree_stream *stream)
{
    unsigned slot = slot_of(operands[0]);
    const char *path = operands[1];
    bool is_read_only = strcmp(operands[2], "ro") == 0;
    char disk[DISK_PATH_SIZE];
    struct stat hidden, device;
    user_make_folders(path, owner);
    if ((find_disk(slot, disk) || (tell_driver(DRIVER "bind", slot) && find_disk(slot, disk))) &&
        stat(disk, &device) == 0 && can_be_covered(path, &hidden) &&
        mount(disk, path, "ext4", MS_NOATIME | (is_read_only ? MS_RDONLY : 0),
              "no_prefetch_block_bitmaps") == 0 &&
        (is_read_only || adopt_if_empty(path, &hidden))) {
        mounted[slot] = is_read_only ? 0 : device.st_rdev;
        return true;
    }
    bool needs_recovery = errno == EROFS && is_read_only;
    tree_fail(stream, "mount a volume on", path);
    if (needs_recovery)
        snprintf(stream->failures.text, sizeof(stream->failures.text),
                 "the last writer of the volume for '%.200s' was killed; use it once without :ro",
                 path);
    return false;
}

bool volume_unmount(char **operands, const struct user *owner, struct tree_stream *stream)
{
    char disk[DISK_PATH_SIZE];
    (void)owner;
    unsigned slot = slot_of(operands[0]);
    /* The disk does not open alone while it is mounted anywhere else. */
    if (chdir("/") < 0 || umount(operands[1]) < 0 || !find_disk(slot, disk) ||
        open(disk, O_RDONLY | O_EXCL) < 0 || !tell_driver(DRIVER "unbind", slot))
        return tree_fail(stream, "unmount the volume on", operands[1]);
    mounted[slot] = 0;
    return true;
}

enum treatment {
    WRITE_OUT,
    SEAL,
    UNSEAL
};

/* For device nodes of our own. Nobody else can see it. */
static bool enter_private_folder(void)
{
    int context = fsopen("tmpfs", 0);
    return context >= 0 && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0 &&
           fchdir(fsmount(context, 0, 0)) == 0;
}

/* Through a mount of its own, since the guest may have moved or hidden the first. */
static bool treat(const char *disk, enum treatment treatment)
{
    int context = fsopen("ext4", 0);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", disk, 0) < 0)
        return false;
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return errno == EBUSY; /* the guest has made it read-only, which wrote it out */
    int root = openat(fsmount(context, 0, 0), ".", O_RDONLY);
    if (root >= 0 && treatment == UNSEAL)
        return ioctl(root, FITHAW) == 0 || errno == EINVAL; /* it was not sealed */
    /* Freezing also empties the journal, which a read-only user could not replay. */
    return root >= 0 && syncfs(root) == 0 &&
           (treatment != SEAL || ioctl(root, FIFREEZE) == 0 || errno == EBUSY);
}

static bool treat_all(enum treatment treatment, struct tree_stream *stream)
{
    bool written = true;
    for (unsigned slot = LAYOUT_SLOT_VOLUMES; slot < LAYOUT_SLOT_COUNT; slot++) {
        char disk[DISK_PATH_SIZE];
        snprintf(disk, sizeof(disk), "%u", slot - LAYOUT_SLOT_VOLUMES + 1);
        if (mounted[slot] &&
            !(enter_private_folder() && mknod(disk, S_IFBLK | 0600, mounted[slot]) == 0 &&
              treat(disk, treatment)))
            written = tree_fail(stream, "write out the volume with the number", disk);
    }
    return written;
}

bool volume_sync(char **operands, const struct user *owner, struct tree_stream *stream)
{
    (void)operands, (void)owner;
    shares_ask((struct shares_request){.flushes = true});
    return treat_all(WRITE_OUT, stream);
}

bool volume_seal(char **operands, const struct user *owner, struct tree_stream *stream)
{
    (void)operands, (void)owner;
    shares_ask((struct shares_request){.flushes = true});
    return treat_all(SEAL, stream);
}

/* In a child, which takes the folder and the mounts that this leaves along when it ends. */
static bool treat_in_child(enum treatment treatment)
{
    int status = -1;
    pid_t child = fork();
    if (child == 0)
        _exit(treat_all(treatment, &(struct tree_stream){0}) ? EXIT_SUCCESS : EXIT_FAILURE);
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

bool volume_seal_from_agent(void)
{
    if (treat_in_child(SEAL))
        return true;
    volume_unseal_from_agent();
    return false;
}

void volume_unseal_from_agent(void)
{
    treat_in_child(UNSEAL);
}
