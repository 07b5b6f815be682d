/* Loads the kernel modules that an initial RAM disk brought along. */
#include "guest/system/modules.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

void modules_load(void)
{
    struct dirent **entries = NULL;
    int count = scandir("/modules", &entries, is_visible, alphasort);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "/modules/%s", entries[i]->d_name);
        /* Not fatal: another kernel refuses these modules, and has the drivers built in. */
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != EEXIST))
            perror(path);
        if (fd >= 0)
            close(fd);
        unlink(path);
        free(entries[i]);
    }
    free(entries);
}
