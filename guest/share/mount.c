/* The relay's mounts. */
#include "guest/share/mount.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "common/io.h"
#include "guest/overlay/parts.h"

#define OPEN_FOLDERS_MAX 64
#define NAME "jiffy"

/* Folders can be renamed, and files have their folder's device, as on any other file system. */
#define OVERLAY_OPTIONS                                                                            \
    "lowerdir=%1$s/" PARTS_LOWER ",upperdir=%1$s/" PARTS_UPPER ",workdir=%1$s/work,"               \
    "redirect_dir=on,xino=on,index=off,metacopy=off"

struct share_greeting mount_plan;
struct user mount_owner;

static char base[PARTS_PATH_SIZE]; /* of an overlay's parts */
static int own = -1, overlay = -1; /* the roots of the two mounts */

int mount_create(unsigned slot)
{
    char number[16];
    parts_find_base(slot, base);
    int device = open("/dev/fuse", O_RDWR), context = fsopen("fuse", 0);
    snprintf(number, sizeof(number), "%d", device);
    const char *const settings[][2] = {{"source", NAME},      {"subtype", NAME}, {"fd", number},
                                       {"rootmode", "40000"}, {"user_id", "0"},  {"group_id", "0"}};
    bool is_set = device >= 0 && context >= 0 &&
                  fsconfig(context, FSCONFIG_SET_FLAG, "allow_other", NULL, 0) == 0 &&
                  (mount_plan.mode == SHARE_WRITABLE ||
                   fsconfig(context, FSCONFIG_SET_FLAG, "ro", NULL, 0) == 0);
    for (size_t i = 0; is_set && i < sizeof(settings) / sizeof(*settings); i++)
        is_set = fsconfig(context, FSCONFIG_SET_STRING, settings[i][0], settings[i][1], 0) == 0;
    if (is_set && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        own = fsmount(context, 0, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOATIME);
    io_close(&context);
    return own >= 0 ? device : -1;
}

/* Each read is a round trip to the host, so they had better be large. */
static void read_further_ahead(dev_t device)
{
    char path[64];
    snprintf(path, sizeof(path), "/sys/class/bdi/0:%u/read_ahead_kb", minor(device));
    int fd = open(path, O_WRONLY);
    if (fd >= 0)
        dprintf(fd, "%d", SHARE_DATA_MAX >> 10);
    io_close(&fd);
}

static int remove_one(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file, (void)type, (void)place;
    remove(path);
    return 0;
}

static bool attach_overlay(mode_t mode)
{
    char options[4 * sizeof(base) + sizeof(OVERLAY_OPTIONS)];
    snprintf(options, sizeof(options), OVERLAY_OPTIONS, base);
    mkdir(PARTS_BASES, 0700);
    int parts = mkdir(base, 0700) == 0 ? open(base, O_PATH) : -1;
    bool is_attached = parts >= 0 && mkdirat(parts, PARTS_LOWER, 0700) == 0 &&
                       mkdirat(parts, "work", 0700) == 0 &&
                       mkdirat(parts, PARTS_UPPER, 0700) == 0 &&
                       fchmodat(parts, PARTS_UPPER, mode & ALLPERMS, 0) == 0 &&
                       fchownat(parts, PARTS_UPPER, mount_owner.uid, mount_owner.gid, 0) == 0 &&
                       move_mount(own, "", parts, PARTS_LOWER, MOVE_MOUNT_F_EMPTY_PATH) == 0 &&
                       mount(NAME, mount_plan.place, "overlay", MS_NOATIME, options) == 0 &&
                       (overlay = open(mount_plan.place, O_PATH)) >= 0;
    io_close(&parts);
    return is_attached;
}

bool mount_attach(void)
{
    struct stat top, hidden, root;
    if (fstat(own, &top) < 0 || !user_make_folders(mount_plan.place, &mount_owner) ||
        stat(mount_plan.place, &hidden) < 0 || stat("/", &root) < 0)
        return false;
    /* A link may lead to the root, where a mount would be out of every process's sight. */
    errno = S_ISDIR(hidden.st_mode) ? EINVAL : ENOTDIR;
    if (!S_ISDIR(hidden.st_mode) || (hidden.st_dev == root.st_dev && hidden.st_ino == root.st_ino))
        return false;
    read_further_ahead(top.st_dev);
    if (mount_plan.mode == SHARE_OVERLAY)
        return attach_overlay(top.st_mode);
    return move_mount(own, "", AT_FDCWD, mount_plan.place,
                      MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) == 0;
}

static struct {
    uid_t from, to;
    gid_t group;
} handing;

/* Through the overlay, which would not notice a change beneath it. */
static int hand_over_one(const char *path, const struct stat *file, int type, struct FTW *place)
{
    const char *relative = path + strlen(base) + strlen("/" PARTS_UPPER);
    bool is_whiteout = S_ISCHR(file->st_mode) && file->st_rdev == 0;
    (void)type, (void)place;
    if (file->st_uid == handing.from && !is_whiteout &&
        fchownat(overlay, relative + (*relative == '/'), handing.to, handing.group,
                 AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        perror(path);
    return 0;
}

void mount_hand_over(uid_t from, uid_t to, gid_t group)
{
    char upper[sizeof(base) + sizeof("/" PARTS_UPPER)];
    snprintf(upper, sizeof(upper), "%s/" PARTS_UPPER, base);
    handing.from = from, handing.to = to, handing.group = group;
    if (overlay >= 0)
        nftw(upper, hand_over_one, OPEN_FOLDERS_MAX, FTW_PHYS);
    mount_forget_overlay();
}

/* The second is answered only after the writes that the first has queued. */
void mount_flush(void)
{
    int root = openat(own, ".", O_RDONLY);
    if (root < 0 || syncfs(root) < 0 || fstatfs(root, &(struct statfs){0}) < 0)
        perror(mount_plan.place);
    io_close(&root);
}

/* A remount does that, though it changes no setting. */
static void forget_unused(int root)
{
    int context = root >= 0 ? fspick(root, "", FSPICK_EMPTY_PATH) : -1;
    if (context >= 0)
        fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
    io_close(&context);
}

void mount_forget_overlay(void)
{
    forget_unused(overlay);
}

void mount_forget_all(void)
{
    forget_unused(overlay);
    forget_unused(own);
}

void mount_remove(void)
{
    char path[IO_PATH_SIZE];
    if (overlay >= 0)
        umount2(io_path(path, overlay, ""), MNT_DETACH);
    umount2(io_path(path, own, ""), MNT_DETACH);
    if (overlay >= 0) {
        nftw(base, remove_one, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
        rmdir(PARTS_BASES);
    }
}
