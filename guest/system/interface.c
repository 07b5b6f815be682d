/* Sets up eth0. */
#include "guest/system/interface.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <net/route.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define INTERFACE "eth0"
#define RESOLVER_FILE "/etc/resolv.conf"

static int control;

static struct sockaddr socket_address(uint32_t address)
{
    union {
        struct sockaddr_in internet;
        struct sockaddr generic;
    } both = {{AF_INET, .sin_addr = {htonl(address)}}};
    return both.generic;
}

static bool set_address(unsigned long request, uint32_t address)
{
    struct ifreq setting = {.ifr_name = INTERFACE, .ifr_addr = socket_address(address)};
    return ioctl(control, request, &setting) == 0;
}

static bool set_up(bool up)
{
    struct ifreq setting = {.ifr_name = INTERFACE, .ifr_flags = up ? IFF_UP | IFF_MULTICAST : 0};
    return ioctl(control, SIOCSIFFLAGS, &setting) == 0;
}

static void write_line(const char *path, const char *start, const char *rest)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0)
        return;
    dprintf(fd, "%s%s\n", start, rest);
    close(fd);
}

bool interface_configure(uint32_t address, uint32_t netmask, const char *resolver)
{
    control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (!set_address(SIOCSIFADDR, address) || !set_address(SIOCSIFNETMASK, netmask))
        return false;
    write_line("/proc/sys/net/ipv6/conf/" INTERFACE "/disable_ipv6", "1", "");
    /* The one that is there names a resolver of another machine, and may be a link. */
    mkdir("/etc", 0755);
    unlink(RESOLVER_FILE);
    write_line(RESOLVER_FILE, "nameserver ", resolver);
    return true;
}

bool interface_raise(uint32_t gateway)
{
    struct rtentry route = {
        .rt_dst = socket_address(INADDR_ANY),
        .rt_genmask = socket_address(INADDR_ANY),
        .rt_gateway = socket_address(gateway),
        .rt_flags = RTF_UP | RTF_GATEWAY,
    };
    if (!set_up(true))
        return false;
    ioctl(control, SIOCADDRT, &route);
    return true;
}

void interface_lower(void)
{
    set_up(false);
}

void interface_forget(uint32_t neighbour)
{
    struct arpreq entry = {.arp_pa = socket_address(neighbour), .arp_dev = INTERFACE};
    ioctl(control, SIOCDARP, &entry);
}
