/* In place of a libslirp that has moved on to accept4. It is only ever loaded. */
#include <slirp/libslirp.h>
#include <stddef.h>
#include <sys/socket.h>

Slirp *slirp_new(const SlirpConfig *configuration, const SlirpCb *callbacks, void *context)
{
    (void)configuration, (void)callbacks;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    bool works = connect(fd, NULL, 0) + accept(fd, NULL, NULL) + accept4(fd, NULL, NULL, 0) +
                     recv(fd, context, 1, 0) + shutdown(fd, SHUT_WR) ==
                 0;
    return works ? context : NULL;
}
