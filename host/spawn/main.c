/*
 * jiffy-spawn: makes a jailed program's namespaces where AppArmor would not let libjiffy's caller.
 *
 * Its profile has rights that the caller lacks, so the caller chooses no code: this is linked
 * statically, starts only Jiffy's jailed programs, and gives them no arguments and no
 * environment.
 */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/wire/spawn.h"
#include "jailer/jail.h"

#define CHANNEL STDIN_FILENO

static bool is_jailed_program(const char *name)
{
    const char *pattern = "jiffy-@(vmm|stack|gateway|import|unpack|receive|tar|folders|proxy)";
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

static int open_beside_this_program(const char *name)
{
    char own[PATH_MAX];
    if (!realpath("/proc/self/exe", own))
        return -1;
    *strrchr(own, '/') = '\0';
    int folder = open(own, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int program = folder < 0 ? -1 : openat(folder, name, O_PATH | O_CLOEXEC);
    io_close(&folder);
    return program;
}

static uint32_t spawn(const struct spawn_request *request, int socket, struct jail_process *process)
{
    if (request->version != SPAWN_VERSION || socket < 0 || !is_jailed_program(request->name)) {
        errno = EINVAL;
        return JAIL_PROCESS;
    }
    struct jail_order order = {
        .program = open_beside_this_program(request->name),
        .name = request->name,
        .socket = socket,
        .cgroup = -1, /* it stays in this one */
        .without = request->without,
        .as_sibling = true,
    };
    return order.program < 0 ? JAIL_PROCESS : jail_spawn(&order, process);
}

int main(void)
{
    struct spawn_request request;
    int socket;
    if (io_receive_message(CHANNEL, &request, sizeof(request), &socket, 1, CLOCK_NEVER) !=
        sizeof(request)) {
        fputs(SPAWN_PROGRAM ": only libjiffy starts this program\n", stderr);
        return EXIT_FAILURE;
    }
    request.name[sizeof(request.name) - 1] = '\0';

    struct jail_process process = {.pidfd = -1};
    struct spawn_answer answer = {.failed_wall = spawn(&request, socket, &process)};
    answer.error_number = answer.failed_wall ? errno : 0;
    answer.pid = process.pid;
    size_t pidfd_count = process.pidfd >= 0 ? 1 : 0;
    bool sent =
        io_send_message(CHANNEL, &answer, sizeof(answer), &process.pidfd, pidfd_count, CLOCK_NEVER);
    return sent ? EXIT_SUCCESS : EXIT_FAILURE;
}
