/* Starts those of Jiffy's programs that act with the caller's own rights. */
#include "host/library/system/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"
#include "common/paths.h"

static bool add_stream(posix_spawn_file_actions_t *actions, int fd, int stream)
{
    errno = fd >= 0 ? posix_spawn_file_actions_adddup2(actions, fd, stream)
                    : posix_spawn_file_actions_addopen(actions, stream, "/dev/null", O_RDWR, 0);
    return errno == 0;
}

pid_t helper_spawn(const char *const *arguments, char *const *environment, int input, int output,
                   jiffy_error *error)
{
    char program[PATH_MAX];
    if (!(strchr(arguments[0], '/') ? paths_format(program, error, "%s", arguments[0])
                                    : paths_helper(program, arguments[0], error)))
        return -1;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);

    /* A caller that has closed its own streams may have got their numbers for these. */
    bool output_first = output == STDIN_FILENO;
    pid_t pid = -1;
    if ((output_first && !add_stream(&actions, output, STDOUT_FILENO)) ||
        !add_stream(&actions, input, STDIN_FILENO) ||
        (!output_first && !add_stream(&actions, output, STDOUT_FILENO)) ||
        !add_stream(&actions, -1, STDERR_FILENO) ||
        (errno = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1)) ||
        (errno = posix_spawn(&pid, program, &actions, &attributes, (char *const *)arguments,
                             environment)))
        error_system(error, "cannot start %s", program);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return pid;
}
