/* Runs the programs in /etc/jiffy/on-clone.d, which reseed generators in user space. */
#include "guest/agent/hooks.h"

#include <dirent.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/server/cgroup.h"
#include "guest/server/command.h"

#define FOLDER "/etc/jiffy/on-clone.d"
#define TIMEOUT_MS 10000

/* Copies the hook's output to the console until it ends. False if it does not in time. */
static bool await_end(struct command *command)
{
    int process = (int)syscall(SYS_pidfd_open, command->pid, 0);
    struct pollfd watches[] = {
        {process, POLLIN, 0}, {command->output, POLLIN, 0}, {command->errors, POLLIN, 0}};
    uint64_t deadline = clock_deadline(TIMEOUT_MS);
    while (!watches[0].revents && clock_now() < deadline) {
        poll(watches, 3, clock_ms_until(deadline));
        for (size_t i = 1; i < 3; i++) {
            char text[1024];
            if (!watches[i].revents)
                continue;
            ssize_t count = read(watches[i].fd, text, sizeof(text));
            if (count > 0)
                fwrite(text, 1, (size_t)count, stderr);
            else
                watches[i].fd = -1;
        }
    }
    close(process);
    return watches[0].revents != 0;
}

static const char *run_hook(char *path)
{
    struct command_request request = {
        .folder = "",
        .user = "",
        .arguments = (char *[]){path, NULL},
        .environment = (char *[]){NULL},
    };
    struct command command;
    if (!command_start(&request, &command))
        return "could not be started";
    bool ended = await_end(&command);
    if (!ended)
        cgroup_kill(command.cgroup);
    int status = -1;
    waitpid(command.pid, &status, ended ? 0 : WNOHANG);
    command_release(&command);
    if (!ended)
        return "did not end in time";
    return status == 0 ? NULL : "failed";
}

const char *hooks_run(void)
{
    static char failure[PATH_MAX + 128];
    const char *problem = NULL;
    struct dirent **entries = NULL;
    int count = scandir(FOLDER, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        struct stat file;
        snprintf(path, sizeof(path), FOLDER "/%s", entries[i]->d_name);
        if (!problem && entries[i]->d_name[0] != '.' && stat(path, &file) == 0 &&
            S_ISREG(file.st_mode) && (file.st_mode & 0111) && (problem = run_hook(path)))
            snprintf(failure, sizeof(failure),
                     "the clone hook %s %s, so no command runs; mend or remove it", path, problem);
        free(entries[i]);
    }
    free(entries);
    return problem ? failure : NULL;
}
