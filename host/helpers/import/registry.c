/* Fetches an image through skopeo, which knows registries, their logins and their policies. */
#include "host/helpers/import/registry.h"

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

#include "host/helpers/import/report.h"

#define NOT_STARTED 127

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

/* A download is silent for long, and must not outlast a caller that has gone. */
static void await_output(int fd)
{
    struct pollfd watches[] = {{fd, POLLIN, 0}, {STDOUT_FILENO, POLLRDHUP, 0}};
    if (poll(watches, 2, -1) > 0 && watches[1].revents)
        _exit(EXIT_FAILURE);
}

int registry_fetch(const char *reference, const char *path, uint64_t size_limit)
{
    int ends[2] = {-1, -1}, status, layout = -1;
    report_unless(mkdir(path, 0700) == 0 && (layout = open(path, O_RDONLY | O_CLOEXEC)) >= 0 &&
                      pipe2(ends, O_CLOEXEC) == 0,
                  "create a scratch folder");
    report_step(0, "fetching it with skopeo");
    pid_t child = fork();
    report_unless(child >= 0, "start skopeo");
    if (child == 0)
        run_skopeo(reference, layout, ends[1], size_limit);
    close(ends[1]);

    char line[1024] = "";
    FILE *output = report_need(fdopen(ends[0], "r"));
    setvbuf(output, NULL, _IONBF, 0);
    for (await_output(ends[0]); fgets(line, sizeof(line), output); await_output(ends[0])) {
        line[strcspn(line, "\n")] = '\0';
        if (fnmatch("Copying blob *", line, 0) == 0)
            report_step(0, "fetching the layer %.19s", line + strlen("Copying blob "));
    }
    fclose(output);
    report_unless(waitpid(child, &status, 0) == child, "wait for skopeo");
    if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_STARTED)
        report_failure(JIFFY_ERROR_HOST, "that takes skopeo; run: sudo apt-get install skopeo");
    const char *reason = strstr(line, "msg=");
    if (status != 0)
        report_failure(JIFFY_ERROR_INVALID, "skopeo says %s",
                       reason ? reason + strlen("msg=") : line);
    return layout;
}
