/* What programs expect of a system, because udev or a container's runtime provides it. */
#include "guest/agent/conventions.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/major.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Opening one loads its driver. The minors are in the kernel's admin-guide/devices.txt. */
static const struct {
    const char *path;
    unsigned minor;
    mode_t mode;
} nodes[] = {
    {"/dev/net/tun", 200, 0666},
    {"/dev/fuse", 229, 0666},
    {"/dev/loop-control", 237, 0660},
};

static const char *const links[][2] = {
    {"/proc/kcore", "/dev/core"},
    {"/proc/mounts", "/etc/mtab"},
};

/* As in Docker, any user may listen on any port, and ping. */
static const char *const settings[][2] = {
    {"/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"},
    {"/proc/sys/net/ipv4/ping_group_range", "0 2147483647"},
};

void conventions_apply(void)
{
    mkdir("/dev/net", 0755);
    for (size_t i = 0; i < sizeof(nodes) / sizeof(*nodes); i++) {
        mknod(nodes[i].path, S_IFCHR, makedev(MISC_MAJOR, nodes[i].minor));
        chmod(nodes[i].path, nodes[i].mode); /* a driver that is built in has made it for root */
    }
    for (size_t i = 0; i < sizeof(links) / sizeof(*links); i++)
        if (symlink(links[i][0], links[i][1]) < 0 && errno != EEXIST)
            perror(links[i][1]);
    for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); i++) {
        int fd = open(settings[i][0], O_WRONLY | O_CLOEXEC);
        if (fd >= 0) {
            dprintf(fd, "%s", settings[i][1]);
            close(fd);
        }
    }
}
