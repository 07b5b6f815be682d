/* Fetches an image through skopeo, which knows registries, their logins and their policies. */
#include "host/source/registry.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "host/library/system/cancel.h"
#include "host/source/tell.h"

#define NOT_STARTED 127
#define LINE_SIZE 1024
#define COPYING "Copying blob "

bool registry_is_reference(const char *source)
{
    return fnmatch("@(docker://|docker-daemon:|containers-storage:)*", source, FNM_EXTMATCH) == 0;
}

static _Noreturn void run_skopeo(const char *reference, int layout, int output, uint64_t size_limit)
{
    /* As in Docker, a registry on loopback may do without TLS. */
    bool is_local =
        fnmatch("docker://@(localhost|127.0.0.1)?(:+([0-9]))/*", reference, FNM_EXTMATCH) == 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){size_limit, size_limit});
    /* By a relative path, since skopeo takes a colon in one for the start of a tag. */
    if (fchdir(layout) == 0 && dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0)
        execlp("skopeo", "skopeo", "--override-os=linux", "--override-arch=amd64", "copy",
               "--remove-signatures", "--dest-oci-accept-uncompressed-layers", reference,
               "oci:.:image", is_local ? "--src-tls-verify=false" : NULL, NULL);
    _exit(NOT_STARTED);
}

/* Leaves its last line. A download is silent for long, and must not outlast a caller that has gone.
 */
static bool follow(int fd, char line[LINE_SIZE], jiffy_error *error)
{
    FILE *output = fdopen(fd, "r");
    if (!output)
        return error_memory(error);
    setvbuf(output, NULL, _IONBF, 0);
    bool goes_on;
    while ((goes_on = cancel_await(fd, CLOCK_NEVER, error)) && fgets(line, LINE_SIZE, output)) {
        char step[64];
        line[strcspn(line, "\n")] = '\0';
        if (strncmp(line, COPYING, strlen(COPYING)) == 0) {
            snprintf(step, sizeof(step), "fetching the layer %.19s", line + strlen(COPYING));
            tell_step(step);
        }
    }
    fclose(output);
    return goes_on;
}

static bool judge(int status, const char *last_line, jiffy_error *error)
{
    const char *reason = strstr(last_line, "msg=");
    if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_STARTED)
        return error_set(error, JIFFY_ERROR_HOST,
                         "that takes skopeo; run: sudo apt-get install skopeo");
    return status == 0 || error_set(error, JIFFY_ERROR_INVALID, "skopeo says %s",
                                    reason ? reason + strlen("msg=") : last_line);
}

int registry_fetch(const char *reference, int stage, uint64_t size_limit, jiffy_error *error)
{
    int ends[2], status, layout = -1;
    pid_t child;
    tell_step("fetching it with skopeo");
    if (mkdirat(stage, "fetched", 0700) < 0 ||
        (layout = openat(stage, "fetched", O_RDONLY | O_CLOEXEC)) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0 || (child = fork()) < 0) {
        error_system(error, "cannot start skopeo");
        return -1;
    }
    if (child == 0)
        run_skopeo(reference, layout, ends[1], size_limit);
    close(ends[1]);

    char line[LINE_SIZE] = "";
    bool has_ended = follow(ends[0], line, error);
    if (!has_ended)
        kill(child, SIGKILL);
    if (waitpid(child, &status, 0) < 0)
        has_ended = error_system(error, "cannot wait for skopeo");
    return has_ended && judge(status, line, error) ? layout : -1;
}
