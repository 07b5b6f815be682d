/* The emulated host's file systems: an overlay on the real host's, kept folders and two disks. */
#include "guest/emulated/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <linux/fs.h>

#include "guest/system/system.h"

#define SCRATCH_DEVICE "/dev/vda"
#define STATE_DEVICE "/dev/vdb"
#define STATE_WRITTEN_KIB "/sys/fs/ext4/vdb/session_write_kbytes"

/* Trimming visits every block group, so it waits until there is this much to gain. */
#define TRIM_WORTH (48 << 20)

#define SHARE_OPTIONS "trans=virtio,version=9p2000.L,msize=512000,noxattr"
#define DISK_OPTIONS "discard,no_prefetch_block_bitmaps,errors=remount-ro"

static bool mount_at(const char *source, const char *folder, const char *type, unsigned long flags,
                     const char *options)
{
    char partial[PATH_MAX];
    for (size_t i = 0; folder[i] && i + 1 < sizeof(partial); i++) {
        partial[i] = folder[i];
        partial[i + 1] = '\0';
        if (folder[i + 1] == '/' || folder[i + 1] == '\0')
            mkdir(partial, 0755);
    }
    return mount(source, folder, type, flags, options) == 0;
}

static const char *mount_overlay(void)
{
    /* Without the loose cache, every path that a program looks up would cost several requests. */
    if (!mount_at(CONTROL_ROOT_TAG, "/host", "9p", MS_RDONLY, SHARE_OPTIONS ",cache=loose"))
        return "cannot mount this machine's files";
    if (!mount_at(SCRATCH_DEVICE, "/scratch", "ext4", MS_NOATIME, DISK_OPTIONS) ||
        mkdir("/scratch/upper", 0755) < 0 || mkdir("/scratch/work", 0755) < 0 ||
        mkdir("/scratch/tmp", 0) < 0 || chmod("/scratch/tmp", 01777) < 0)
        return "cannot set up the scratch disk; free some space";
    if (!mount_at("overlay", "/root", "overlay", MS_NOATIME,
                  "lowerdir=/host,upperdir=/scratch/upper,workdir=/scratch/work,redirect_dir=on") ||
        !mount_at("/scratch/tmp", "/root" CONTROL_SCRATCH, NULL, MS_BIND, NULL))
        return "cannot lay an overlay on this machine's files";
    /* Moved over the old root, since the kernel refuses user namespaces inside a plain chroot. */
    if (chdir("/root") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
        chdir("/") < 0)
        return "cannot switch to the overlay";
    return system_populate();
}

static const char *mount_state(const struct control_setup *setup)
{
    if (!mount_at(STATE_DEVICE, CONTROL_STATE_DISK, "ext4", MS_NOATIME, DISK_OPTIONS) ||
        (mkdir(CONTROL_STATE, 0700) < 0 && errno != EEXIST) ||
        chown(CONTROL_STATE, setup->uid, setup->gid) < 0)
        return "cannot use the state disk; free some space, or repair or delete "
               "emulate/state.ext4 in Jiffy's state folder";
    return NULL;
}

const char *mounts_enter(const struct call *call)
{
    static char failure[PATH_MAX + 64];
    const char *problem;
    if ((problem = mount_overlay()) || (problem = mount_state(&call->setup)))
        return problem;
    for (unsigned i = 0; i < call->setup.kept_count; i++) {
        char tag[16];
        snprintf(tag, sizeof(tag), CONTROL_KEPT_TAG, i);
        /* No more caching than mmap needs, so that each side sees what the other has saved. */
        if (!mount_at(tag, call->kept[i], "9p", 0, SHARE_OPTIONS ",cache=mmap")) {
            snprintf(failure, sizeof(failure), "cannot mount the kept folder %s", call->kept[i]);
            return failure;
        }
    }
    return NULL;
}

static uint64_t state_written(void)
{
    char text[32] = {0};
    int fd = open(STATE_WRITTEN_KIB, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    bool has_text = read(fd, text, sizeof(text) - 1) > 0;
    close(fd);
    return has_text ? strtoull(text, NULL, 10) << 10 : 0;
}

/* The discard option works in the background, and forgets what is left when the machine stops. */
static void trim_state(int fd, uint64_t allocated_before)
{
    struct statfs usage;
    if (fstatfs(fd, &usage) < 0)
        return;
    uint64_t used = (usage.f_blocks - usage.f_bfree) * (uint64_t)usage.f_bsize;
    if (allocated_before + state_written() > used + TRIM_WORTH)
        ioctl(fd, FITRIM, &(struct fstrim_range){.len = UINT64_MAX});
}

const char *mounts_leave(const struct call *call)
{
    /* Not sync, which would write out the scratch disk just before it is thrown away. */
    bool kept = true;
    for (unsigned i = 0; i < call->setup.kept_count; i++) {
        int folder = open(call->kept[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (folder >= 0) {
            kept &= syncfs(folder) == 0;
            close(folder);
        }
    }
    int error_number = errno;

    int state = open(CONTROL_STATE_DISK, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (state >= 0) {
        if (syncfs(state) < 0)
            return "cannot write to the state disk; free some space in Jiffy's state folder";
        trim_state(state, call->setup.state_allocated);
        close(state);
        umount(CONTROL_STATE_DISK); /* if it fails, the next mount replays the journal */
    }
    errno = error_number;
    return kept ? NULL : "cannot write to a kept folder; free some space";
}
