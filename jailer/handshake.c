/* A jailed program's end of common/wire/jailed.h. */
#include "jailer/handshake.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

static struct jailed_order order;
static int folder = -1;
static bool is_done;

static void send_verdict(uint32_t failed_wall, int error_number, const char *action)
{
    struct jailed_verdict verdict = {JAILED_VERSION, failed_wall, error_number};
    snprintf(verdict.action, sizeof(verdict.action), "%s", action);
    if (write(JAILED_SOCKET, &verdict, sizeof(verdict)) < 0 || failed_wall || *action)
        _exit(EXIT_FAILURE);
}

void handshake_need(bool done, const char *action)
{
    if (!done)
        send_verdict(0, errno ? errno : EIO, action);
}

void handshake_receive(const char *name, void *start, size_t size, int *files, size_t file_count)
{
    prctl(PR_SET_NAME, name, 0, 0, 0);
    signal(SIGPIPE, SIG_IGN);

    int fds[MESSAGE_DESCRIPTORS_MAX];
    struct iovec parts[] = {{&order, sizeof(order)}, {start, size}};
    ssize_t received = message_receive(JAILED_SOCKET, parts, 2, fds, JAILED_FOLDER + 1, MSG_TRUNC);
    handshake_need(received >= 0, "receive its start");
    errno = EPROTO;
    handshake_need((size_t)received == sizeof(order) + size && order.version == JAILED_VERSION,
                   "work with this release of libjiffy");

    size_t used = 0;
    for (size_t i = 0; i < file_count; i++)
        files[i] = order.files >> i & 1 ? fds[used++] : -1;
    if (order.files >> JAILED_FOLDER & 1)
        folder = fds[used++];
    errno = EMFILE; /* the kernel drops those that it has no room for */
    handshake_need(used == 0 || fds[used - 1] >= 0, "receive its files");
}

void handshake_enter_jail(struct jail_limits limits)
{
    uint32_t failed_wall = jail_enter(&order, folder, &limits);
    send_verdict(failed_wall, failed_wall ? errno : 0, "");
    is_done = true;
}

bool handshake_is_done(void)
{
    return is_done;
}
