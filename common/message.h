/* One message on a Unix socket, with descriptors. Nothing else in Jiffy's C passes any. */
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#define MESSAGE_DESCRIPTORS_MAX 40

/* As sendmsg. */
ssize_t message_send(int socket, struct iovec *parts, size_t part_count, const int *fds,
                     size_t fd_count, int flags);

/* As recvmsg. Takes up to `fd_count` descriptors, and sets the rest of `fds` to -1. */
ssize_t message_receive(int socket, struct iovec *parts, size_t part_count, int *fds,
                        size_t fd_count, int flags);
