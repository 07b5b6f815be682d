/* Listens for the host. */
#include "guest/agent/listener.h"

#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "common/io.h"

int listener_open(unsigned port, int flags)
{
    struct sockaddr_vm address = {AF_VSOCK, .svm_port = port, .svm_cid = VMADDR_CID_ANY};
    int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (fd >= 0 &&
        (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0))
        io_close(&fd);
    return fd;
}
