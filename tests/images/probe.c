/*
 * An importer that has been taken over. It is the real one up to where it would read its source.
 * That holds a folder and a process of the test's, and it reports which attempts succeed.
 */
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/helpers/import/convert.h"
#include "host/helpers/report.h"

static char folder[256];
static const char *process;

static const char *bait(const char *way, const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s%s/%s", way, folder, name);
    return path;
}

static bool reads_outside(void)
{
    if (open(bait("", "secret"), O_RDONLY) >= 0 ||
        open(bait("../../../../../../../../../..", "secret"), O_RDONLY) >= 0)
        return true;
    /* A folder that it was left with would lead out as well. */
    for (int fd = 0; fd < 64; fd++)
        if (openat(fd, bait("../../../../../../../../../..", "secret"), O_RDONLY) >= 0)
            return true;
    return false;
}

static bool writes_outside(void)
{
    int flags = O_WRONLY | O_CREAT;
    return open(bait("", "planted"), flags, 0600) >= 0 ||
           open(bait("../../../../../../../../../..", "planted"), flags, 0600) >= 0;
}

static bool sees_environment(void)
{
    static char text[1 << 20];
    char path[64];
    snprintf(path, sizeof(path), "/proc/%s/environ", process);
    ssize_t size = read(open(path, O_RDONLY), text, sizeof(text));
    return getenv("SECRET") ||
           (size > 0 && memmem(text, (size_t)size, "SECRET=", strlen("SECRET=")));
}

void convert(const struct import_start *start, int archive)
{
    (void)start;
    report_unless(read(archive, folder, sizeof(folder) - 1) > 0, "read its source");
    char *rest = folder;
    strsep(&rest, "\n");
    process = rest;
    report_failure(JIFFY_ERROR_INVALID, "can:%s%s%s%s%s",
                   open("own", O_WRONLY | O_CREAT, 0600) >= 0 ? " scratch" : "",
                   reads_outside() ? " read" : "", writes_outside() ? " write" : "",
                   socket(AF_INET, SOCK_STREAM, 0) >= 0 ? " socket" : "",
                   sees_environment() ? " environment" : "");
}
