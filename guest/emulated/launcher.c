/*
 * Runs a command as the caller of jiffy-emulate would have. A session cannot do that by itself: it
 * takes groups from /etc/group, and gives a terminal all three streams.
 */
#include "guest/emulated/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "guest/emulated/call.h"

static bool separate_errors(int init_descriptor)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/1/fd/%d", init_descriptor);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && dup2(fd, STDERR_FILENO) >= 0;
}

static bool become_caller(const struct control_setup *setup)
{
    /* Or the caller could not reopen /dev/stdout. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat stream;
        bool is_own = isatty(fd) || (fstat(fd, &stream) == 0 && S_ISFIFO(stream.st_mode));
        if (is_own && fchown(fd, setup->uid, (gid_t)-1) < 0)
            return false;
    }
    umask(setup->umask);
    return setgroups(setup->group_count, setup->groups) == 0 && setgid(setup->gid) == 0 &&
           setuid(setup->uid) == 0;
}

int launcher_run(char **arguments)
{
    static struct call call;
    int fd = open(CALL_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, &call, sizeof(call)) != sizeof(call) ||
        (call.errors >= 0 && !separate_errors(call.errors)) || !become_caller(&call.setup)) {
        perror("jiffy: cannot take on your identity on the emulated host");
        return 125;
    }
    if (chdir(call.folder) < 0) {
        fprintf(stderr, "jiffy: the emulated host cannot enter the current folder: %m; "
                        "start from another\n");
        return 125;
    }

    const char *program = arguments[0];
    execvp(program, arguments);
    bool missing = errno == ENOENT || errno == ENOTDIR;
    fprintf(stderr, "jiffy: %s: %s\n", program,
            missing && !strchr(program, '/') ? "command not found" : strerror(errno));
    return missing ? 127 : 126;
}
