/* What a VM's network needs from the host's: a TAP device, or sockets to listen on. */
#include "host/library/system/links.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/virtio_net.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "common/error.h"
#include "common/io.h"
#include "common/wire/rule.h"

int links_open_tap(const char *name, jiffy_error *error)
{
    /* Root would get a new one for any name, so that a slip would lead nowhere, in silence. */
    if (if_nametoindex(name) == 0) {
        error_set(error, JIFFY_ERROR_NOT_FOUND,
                  "there is no network device '%s'; make it with: sudo ip tuntap add %s mode tap "
                  "user $USER",
                  name, name);
        return -1;
    }
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        error_system(error, "cannot open /dev/net/tun");
    } else if (ioctl(fd, TUNSETIFF, &request) < 0 ||
               ioctl(fd, TUNSETVNETHDRSZ, &(int){sizeof(struct virtio_net_hdr_v1)}) < 0) {
        error_set(error, JIFFY_ERROR_INVALID, "cannot use the device '%s': %s", name,
                  errno == EBUSY   ? "another VM has it; give each a TAP device of its own"
                  : errno == EPERM ? "it belongs to another user"
                                   : "it is not a TAP device with a single queue");
        io_close(&fd);
    }
    return fd;
}

int links_listen(uint32_t address, uint16_t *port)
{
    struct sockaddr_in own = {AF_INET, htons(*port), {htonl(address)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&own, sizeof(own)) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof(own)}) < 0)
        io_close(&fd);
    *port = ntohs(own.sin_port);
    return fd;
}

bool links_explain_port(const struct net_port *port, int error_number, jiffy_error *error)
{
    char address[RULE_ADDRESS_SIZE];
    errno = error_number;
    if (errno != EADDRINUSE && errno != EADDRNOTAVAIL && errno != EACCES && errno != EPERM)
        return error_system(error, "cannot publish port %u", port->guest);
    return error_set(error, errno == EADDRINUSE ? JIFFY_ERROR_EXISTS : JIFFY_ERROR_INVALID,
                     "cannot publish port %u at %s:%u: %m; choose another, or -p %u for a free one",
                     port->guest, rule_show_address(port->address, address), port->host,
                     port->guest);
}
