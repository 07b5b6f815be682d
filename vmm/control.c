/* Receives libjiffy's messages. It is trusted, so the checks here are against mistakes. */
#include "vmm/control.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "vmm/report.h"

/* Receives one message, and returns the number of descriptors that came with it. */
static size_t receive(void *message, size_t size, int *fds, size_t fds_max)
{
    _Alignas(struct cmsghdr) char space[CMSG_SPACE(CONTROL_FILE_COUNT * sizeof(int))];
    struct msghdr header = {
        .msg_iov = &(struct iovec){message, size},
        .msg_iovlen = 1,
        .msg_control = space,
        .msg_controllen = CMSG_LEN(fds_max * sizeof(int)), /* the kernel closes any more */
    };
    ssize_t received = recvmsg(CONTROL_FD, &header, 0);
    if (received == 0 || (received < 0 && errno == ECONNRESET))
        _exit(EXIT_SUCCESS);
    report_unless(received > 0, "receive a request");
    if ((size_t)received != size || (header.msg_flags & MSG_TRUNC))
        report_fatal(CONTROL_FAILED, 0, "it is from another release than libjiffy");

    const struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
    if (!rights)
        return 0;
    memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    return (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
}

void control_receive_start(struct control_start *start, int files[CONTROL_FILE_COUNT])
{
    int fds[CONTROL_FILE_COUNT];
    size_t count = receive(start, sizeof(*start), fds, CONTROL_FILE_COUNT), used = 0;
    if (start->version != CONTROL_VERSION)
        report_fatal(CONTROL_FAILED, 0, "it is from another release than libjiffy");
    for (unsigned i = 0; i < CONTROL_FILE_COUNT; i++)
        files[i] = (start->files >> i & 1) && used < count ? fds[used++] : -1;
    if (used != count || used != (size_t)__builtin_popcount(start->files))
        report_fatal(CONTROL_FAILED, EMFILE, "cannot receive its files");

    start->cmdline[sizeof(start->cmdline) - 1] = '\0';
    if (start->cpu_count < 1 || start->cpu_count > CONTROL_CPUS_MAX ||
        start->memory_size < CONTROL_MEMORY_MIN || start->memory_size > CONTROL_MEMORY_MAX ||
        start->memory_size % CONTROL_MEMORY_STEP != 0)
        report_fatal(CONTROL_FAILED, EINVAL, "cannot build a machine of this size");
}

int control_receive_request(struct control_request *request)
{
    int fd = -1;
    receive(request, sizeof(*request), &fd, 1);
    return fd;
}
