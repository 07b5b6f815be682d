/* A temporary working folder for each test, and ways to fill and inspect it. */
#include "tests/standin/scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/io.h"

#define OPEN_FOLDERS_MAX 16

static char folder[PATH_MAX];
static int descriptors;

/* All but those with which root gives a helper an id of its own. */
static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    uint32_t kept = sets[0].permitted & (CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETGID));
    sets[0] = (struct __user_cap_data_struct){.effective = kept, .permitted = kept};
    sets[1] = (struct __user_cap_data_struct){0};
    return syscall(SYS_capset, &header, sets) == 0;
}

int scratch_enter(void **state)
{
    (void)state;
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof(folder), "%s/jiffy-standin-XXXXXX", parent ? parent : "/tmp");
    signal(SIGPIPE, SIG_DFL);
    umask(022);
    descriptors = scratch_count("/proc/self/fd");
    bool entered = drop_capabilities() && mkdtemp(folder) && chdir(folder) == 0 &&
                   setenv("JIFFY_HOME", folder, 1) == 0;
    return entered ? 0 : -1;
}

static int unlock_one(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)type, (void)place;
    return S_ISDIR(file->st_mode) ? chmod(path, 0700) : 0;
}

static int remove_one(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file, (void)type, (void)place;
    return remove(path);
}

int scratch_leave(void **state)
{
    (void)state;
    assert_int_equal(chdir("/"), 0);
    assert_int_equal(nftw(folder, unlock_one, OPEN_FOLDERS_MAX, FTW_PHYS), 0);
    assert_int_equal(nftw(folder, remove_one, OPEN_FOLDERS_MAX, FTW_PHYS | FTW_DEPTH), 0);
    assert_int_equal(scratch_count("/proc/self/fd"), descriptors);
    return 0;
}

void scratch_make_folder(const char *path)
{
    assert_int_equal(mkdir(path, 0755), 0);
}

void scratch_write(const char *path, const void *bytes, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    assert_true(fd >= 0 && io_write_at(fd, bytes, size, 0));
    io_close(&fd);
}

void scratch_write_text(const char *path, const char *text)
{
    scratch_write(path, text, strlen(text));
}

char *scratch_read(const char *path, size_t *size)
{
    *size = (size_t)scratch_stat(path).st_size;
    char *bytes = calloc(1, *size + 1);
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    assert_true(bytes && fd >= 0 && io_read_at(fd, bytes, *size, 0));
    io_close(&fd);
    return bytes;
}

void scratch_assert_text(const char *path, const char *text)
{
    size_t size;
    char *bytes = scratch_read(path, &size);
    assert_string_equal(bytes, text);
    assert_int_equal(size, strlen(text));
    free(bytes);
}

struct stat scratch_stat(const char *path)
{
    struct stat file = {0};
    if (lstat(path, &file) < 0)
        fail_msg("there is no '%s'", path);
    return file;
}

int scratch_count(const char *path)
{
    DIR *entries = opendir(path);
    if (!entries)
        return 0;
    int count = -2; /* . and .. */
    while (readdir(entries))
        count++;
    closedir(entries);
    return count;
}
