/* Other programs, run so that none outlives this process or writes to its streams. */
#include "host/emulate/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/error.h"
#include "common/paths.h"

#define LOG_TAIL (16 << 10)

bool child_find(char path[PATH_MAX], const char *name, const char *package, jiffy_error *error)
{
    const char *search = getenv("PATH");
    const char *const lists[] = {search ? search : "/usr/bin:/bin", "/usr/sbin:/sbin"};
    for (size_t i = 0; i < sizeof(lists) / sizeof(*lists); i++) {
        for (const char *folder = lists[i]; *folder; folder += *folder == ':') {
            int length = (int)strcspn(folder, ":");
            if (paths_format(path, NULL, "%.*s/%s", length, folder, name) &&
                access(path, X_OK) == 0)
                return true;
            folder += length;
        }
    }
    return error_set(error, JIFFY_ERROR_HOST, "emulation needs %s; install it with: apt install %s",
                     name, package);
}

static _Noreturn void run(char *const *arguments, const int *descriptors, size_t count, int log,
                          pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    setsid(); /* Ctrl-C is for the command inside */
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    close_range(STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_CLOEXEC);
    for (size_t i = 0; i < count; i++)
        if (descriptors[i] >= 0)
            fcntl(descriptors[i], F_SETFD, 0);
    execv(arguments[0], arguments);
    perror(arguments[0]);
    _exit(EXIT_FAILURE);
}

bool child_start(struct child *child, char *const *arguments, const int *descriptors, size_t count,
                 jiffy_error *error)
{
    pid_t parent = getpid();
    *child = (struct child){.log = memfd_create("log", MFD_CLOEXEC)};
    pid_t pid = child->log >= 0 ? fork() : -1;
    if (pid < 0)
        return error_system(error, "cannot start %s", arguments[0]);
    if (pid == 0)
        run(arguments, descriptors, count, child->log, parent);
    child->pid = pid;
    return true;
}

void child_wait(struct child *child)
{
    while (child->pid > 0 && waitpid(child->pid, &child->status, 0) < 0 && errno == EINTR)
        continue;
    child->pid = 0;
}

void child_kill(struct child *child)
{
    if (child->pid > 0)
        kill(child->pid, SIGKILL);
    child_wait(child);
}

bool child_log_line(int log, const char *needle, char *line, size_t capacity)
{
    char tail[LOG_TAIL + 1] = {0}, *rest;
    off_t size = lseek(log, 0, SEEK_END);
    if (pread(log, tail, LOG_TAIL, size > LOG_TAIL ? size - LOG_TAIL : 0) <= 0)
        return false;
    const char *found = NULL;
    for (char *next = strtok_r(tail, "\r\n", &rest); next; next = strtok_r(NULL, "\r\n", &rest))
        if (strstr(next, needle))
            found = next;
    if (found)
        snprintf(line, capacity, "%s", found);
    return found != NULL;
}
