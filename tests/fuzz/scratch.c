/* A folder to write into, with bait beside it. */
#include "tests/fuzz/scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"

static char scratch[PATH_MAX];

/* Every link leads to the bait, which makes an escape both likelier and harmless. */
__typeof__(symlinkat) __real_symlinkat, __wrap_symlinkat;
int __wrap_symlinkat(const char *target, int folder, const char *name)
{
    char bait[PATH_MAX + 16];
    snprintf(bait, sizeof(bait), "%s/outside%s", scratch, target[0] % 2 ? "/bait" : "");
    return __real_symlinkat(bait, folder, name);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree, which has a limit */
static void empty(int parent, const char *name)
{
    EXPECT(fchmodat(parent, name, S_IRWXU, 0) == 0);
    DIR *folder = fdopendir(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
    EXPECT(folder);
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct stat file;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        EXPECT(fstatat(dirfd(folder), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0);
        EXPECT(!(file.st_mode & (S_ISUID | S_ISGID)));
        EXPECT(!S_ISCHR(file.st_mode) && !S_ISBLK(file.st_mode));
        if (S_ISDIR(file.st_mode))
            empty(dirfd(folder), entry->d_name);
        unlinkat(dirfd(folder), entry->d_name, S_ISDIR(file.st_mode) ? AT_REMOVEDIR : 0);
    }
    closedir(folder);
}

static void set_up(void)
{
    mkdir("scratch", S_IRWXU);
    empty(AT_FDCWD, "scratch");
    EXPECT(realpath("scratch", scratch) && mkdir("scratch/inside", S_IRWXU) == 0 &&
           mkdir("scratch/outside", S_IRWXU) == 0 &&
           close(creat("scratch/outside/bait", S_IRUSR | S_IWUSR)) == 0);
}

/* Any change to a file, or to the names in a folder, moves its time of change. */
static void expect_untouched(void)
{
    static const char *const paths[] = {"scratch", "scratch/outside", "scratch/outside/bait"};
    static struct stat first[COUNT(paths)];
    for (size_t i = 0; i < COUNT(paths); i++) {
        struct stat now;
        EXPECT(lstat(paths[i], &now) == 0);
        if (first[i].st_ino == 0)
            first[i] = now;
        EXPECT(now.st_ctim.tv_sec == first[i].st_ctim.tv_sec &&
               now.st_ctim.tv_nsec == first[i].st_ctim.tv_nsec);
    }
}

void scratch_begin(void)
{
    if (*scratch)
        return;
    set_up();
    expect_untouched();
    usleep(20000); /* for a file system's coarse clock to move on */
}

void scratch_end(void)
{
    expect_untouched();
    empty(AT_FDCWD, "scratch/inside");
}
