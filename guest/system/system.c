/* Turns the initial RAM disk into an ordinary Linux system on the root disk. */
#include "guest/system/system.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define ROOT_DISK "/dev/vda"
#define EXT4_IOC_RESIZE_FS _IOW('f', 16, uint64_t) /* linux/ext4.h, from Linux 6.4 on */
#define PLAIN (MS_NOSUID | MS_NODEV | MS_NOEXEC)

static const struct {
    const char *type, *folder, *options;
    unsigned long flags;
} file_systems[] = {
    {"proc", "/proc", NULL, PLAIN},
    {"sysfs", "/sys", NULL, PLAIN},
    {"cgroup2", "/sys/fs/cgroup", NULL, PLAIN},
    {"devtmpfs", "/dev", NULL, MS_NOSUID},
    {"devpts", "/dev/pts", "gid=5,mode=620,ptmxmode=666", MS_NOSUID | MS_NOEXEC},
    {"tmpfs", "/dev/shm", "mode=1777", MS_NOSUID | MS_NODEV},
    {"mqueue", "/dev/mqueue", NULL, PLAIN},
};

static const char *const links[][2] = {
    {"/proc/self/fd", "/dev/fd"},
    {"/proc/self/fd/0", "/dev/stdin"},
    {"/proc/self/fd/1", "/dev/stdout"},
    {"/proc/self/fd/2", "/dev/stderr"},
};

/* The disk may be larger than the image. A file system that cannot grow keeps its size. */
static void grow_root(void)
{
    int disk = open(ROOT_DISK, O_RDONLY | O_CLOEXEC), root = open(".", O_RDONLY | O_CLOEXEC);
    struct statfs usage;
    uint64_t size;
    if (ioctl(disk, BLKGETSIZE64, &size) < 0 || fstatfs(root, &usage) < 0 ||
        ioctl(root, EXT4_IOC_RESIZE_FS, &(uint64_t){size / (uint64_t)usage.f_bsize}) < 0)
        perror("jiffy-agent: cannot grow the root file system");
    close(disk);
    close(root);
}

const char *system_enter_root(void)
{
    mkdir("/dev", 0755);
    mkdir("/root", 0755);
    if (mount("devtmpfs", "/dev", "devtmpfs", 0, NULL) < 0)
        return "cannot mount /dev; the kernel needs CONFIG_DEVTMPFS";
    /* Without the two options, every clone would read bitmaps and zero inode tables when idle. */
    if (mount(ROOT_DISK, "/root", "ext4", MS_NOATIME, "no_prefetch_block_bitmaps") < 0)
        return "cannot mount the image as ext4; check it with e2fsck and import it again";
    if (chdir("/root") < 0)
        return "cannot enter the root disk";
    grow_root();
    /* Not earlier: with this option, growing zeroes every new inode table at once. */
    if (mount(NULL, ".", NULL, MS_REMOUNT | MS_NOATIME, "noinit_itable") < 0)
        return "cannot set the root disk's options";
    umount2("/dev", MNT_DETACH);
    /* Moved over the old root, since the kernel refuses user namespaces inside a plain chroot. */
    if (mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 || chdir("/") < 0)
        return "cannot switch to the root disk";
    return NULL;
}

static bool raise_loopback(void)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool raised = ioctl(fd, SIOCSIFFLAGS, &request) == 0;
    close(fd);
    return raised;
}

const char *system_populate(void)
{
    static char failure[64];
    for (size_t i = 0; i < sizeof(file_systems) / sizeof(*file_systems); i++) {
        mkdir(file_systems[i].folder, 0755);
        if (mount(file_systems[i].type, file_systems[i].folder, file_systems[i].type,
                  file_systems[i].flags, file_systems[i].options) < 0 &&
            errno != ENODEV) {
            snprintf(failure, sizeof(failure), "cannot mount %s", file_systems[i].folder);
            return failure;
        }
    }
    for (size_t i = 0; i < sizeof(links) / sizeof(*links); i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return "cannot link the standard streams in /dev";
    if (mkdir("/tmp", 0) == 0)
        chmod("/tmp", 01777);
    return raise_loopback() ? NULL : "cannot bring up the loopback interface";
}
