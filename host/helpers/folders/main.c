/*
 * jiffy-folders: serves one folder of the host to a guest, in a jail whose root is that folder.
 * common/wire/files/folder.h has its start, and common/wire/files/share.h its protocol.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "host/helpers/folders/handles.h"
#include "host/helpers/folders/news.h"
#include "host/helpers/folders/server.h"
#include "host/helpers/folders/syscalls.h"
#include "host/helpers/helper.h"
#include "host/helpers/report.h"

#define OTHER_DESCRIPTORS 16
#define ADDRESS_SPACE_MAX (64 << 20)

/* Only the first counts: libjiffy reads no more, and a full socket would hold this process up. */
static void pass_on_readiness(int error_number)
{
    static bool has_told;
    if (!has_told)
        report_send(&(struct job_message){JOB_DONE, .error_number = error_number});
    has_told = true;
}

static void confine(const struct folder_start *start)
{
    struct rlimit allowed;
    handshake_need(getrlimit(RLIMIT_NOFILE, &allowed) == 0, "find its limit on descriptors");
    umask(0); /* the guest's own has been applied */
    helper_confine(MIN(allowed.rlim_max, HANDLES_MAX + OTHER_DESCRIPTORS), ADDRESS_SPACE_MAX);
    bool is_writable = start->mount.mode == SHARE_WRITABLE;
    handshake_need(jail_filter_thread(is_writable ? SYSCALLS_WRITER : SYSCALLS_READER) == 0,
                   "narrow its seccomp filter");
}

static void serve(int connection)
{
    for (enum server_outcome outcome = SERVER_GOING_ON; outcome != SERVER_HUNG_UP;) {
        server_announce_news(connection);
        struct pollfd watches[] = {
            {JAILED_SOCKET, POLLIN, 0},
            {connection, POLLIN, 0},
            {server_has_announced_news() ? -1 : news_fd, POLLIN, 0},
        };
        poll(watches, sizeof(watches) / sizeof(*watches), -1);
        if (watches[0].revents)
            return;
        if (watches[2].revents)
            news_gather(NULL, NULL);
        if (watches[1].revents)
            outcome = server_answer(connection);
        errno = EBADMSG;
        handshake_need(outcome != SERVER_GARBLED, "understand the guest");
    }
}

int main(void)
{
    struct folder_start start;
    int connection;
    helper_start("jiffy-folders", &start, sizeof(start), &connection, 1);
    news_init();
    confine(&start);
    int folder = openat(AT_FDCWD, ".", O_PATH | O_DIRECTORY);
    handshake_need(folder >= 0, "open its folder");
    server_init(folder, &start, pass_on_readiness);
    if (io_send(connection, &start.mount, sizeof(start.mount), CLOCK_NEVER))
        serve(connection);

    /* libjiffy takes an early end for a failure, and a guest that hangs up is none. */
    pass_on_readiness(ECONNRESET);
    handles_close_all();
    close(connection);
    while (poll(&(struct pollfd){JAILED_SOCKET, POLLIN, 0}, 1, -1) <= 0)
        continue;
    _exit(EXIT_SUCCESS);
}
