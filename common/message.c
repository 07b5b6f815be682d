/* One message on a Unix socket, with descriptors. */
#include "common/message.h"

#include <string.h>
#include <sys/socket.h>

#define SPACE_SIZE CMSG_SPACE(MESSAGE_DESCRIPTORS_MAX * sizeof(int))

ssize_t message_send(int socket, struct iovec *parts, size_t part_count, const int *fds,
                     size_t fd_count, int flags)
{
    _Alignas(struct cmsghdr) char space[SPACE_SIZE] = {0};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = part_count};
    if (fd_count > 0) {
        header.msg_control = space;
        header.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
        *rights = (struct cmsghdr){CMSG_LEN(fd_count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), fds, fd_count * sizeof(int));
    }
    return sendmsg(socket, &header, flags | MSG_NOSIGNAL);
}

ssize_t message_receive(int socket, struct iovec *parts, size_t part_count, int *fds,
                        size_t fd_count, int flags)
{
    /* The stated length has no padding, so the kernel closes any descriptors beyond `fd_count`. */
    _Alignas(struct cmsghdr) char space[SPACE_SIZE];
    struct msghdr header = {
        .msg_iov = parts,
        .msg_iovlen = part_count,
        .msg_control = space,
        .msg_controllen = CMSG_LEN(fd_count * sizeof(int)),
    };
    for (size_t i = 0; i < fd_count; i++)
        fds[i] = -1;
    ssize_t size = recvmsg(socket, &header, flags | MSG_CMSG_CLOEXEC);
    const struct cmsghdr *rights = size < 0 ? NULL : CMSG_FIRSTHDR(&header);
    if (fd_count > 0 && rights && rights->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    return size;
}
