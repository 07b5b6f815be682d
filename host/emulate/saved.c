/* A cache of booted machines, in the XDG cache folder. */
#include "host/emulate/saved.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/io.h"
#include "common/paths.h"

#define MACHINES_MAX 6

static bool find_folder(char path[PATH_MAX])
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && cache[0] == '/')
        return paths_format(path, NULL, "%s/jiffy/booted", cache);
    return home && home[0] == '/' && paths_format(path, NULL, "%s/.cache/jiffy/booted", home);
}

static bool find_file(char path[PATH_MAX], uint64_t key)
{
    char folder[PATH_MAX];
    return find_folder(folder) && paths_format(path, NULL, "%s/%016" PRIx64, folder, key);
}

int saved_open(uint64_t key)
{
    char path[PATH_MAX];
    struct stat file;
    int fd = find_file(path, key) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return -1;
    /* Whoever wrote the file controls the machine, and under sudo HOME may be someone else's. */
    if (fstat(fd, &file) < 0 || file.st_uid != geteuid()) {
        close(fd);
        return -1;
    }
    futimens(fd, NULL); /* marks it as recently used */
    return fd;
}

int saved_create(void)
{
    char folder[PATH_MAX];
    if (!find_folder(folder) || !paths_make_folder(folder, NULL))
        return -1;
    return open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
}

/* Removes the machine that has gone unused for longest, if there are too many. */
static void evict(void)
{
    char path[PATH_MAX], oldest[NAME_MAX + 1] = "";
    DIR *folder = find_folder(path) ? opendir(path) : NULL;
    if (!folder)
        return;
    unsigned count = 0;
    time_t oldest_use = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat file;
        if (fstatat(dirfd(folder), entry->d_name, &file, 0) < 0 || !S_ISREG(file.st_mode))
            continue;
        if (count++ == 0 || file.st_mtime < oldest_use) {
            oldest_use = file.st_mtime;
            snprintf(oldest, sizeof(oldest), "%s", entry->d_name);
        }
    }
    if (count > MACHINES_MAX)
        unlinkat(dirfd(folder), oldest, 0);
    closedir(folder);
}

void saved_publish(int fd, uint64_t key)
{
    char source[IO_PATH_SIZE], path[PATH_MAX];
    io_path(source, fd, "");
    if (find_file(path, key) && fsync(fd) == 0 &&
        linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0)
        evict();
}

void saved_remove(uint64_t key)
{
    char path[PATH_MAX];
    if (find_file(path, key))
        unlink(path);
}
