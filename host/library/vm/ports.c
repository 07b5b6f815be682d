/* A sandbox's published ports. */
#include "host/library/vm/ports.h"

#include <errno.h>

#include "common/error.h"
#include "common/io.h"
#include "common/wire/rule.h"
#include "host/library/system/emulated.h"
#include "host/library/system/links.h"

static bool open_port(struct port *port, struct net_port wanted, jiffy_error *error)
{
    *port = (struct port){wanted, wanted.host == 0, .forwarded = -1};
    port->listener = links_listen(wanted.address, &port->bound.host);
    int error_number = errno;
    /* On an emulated host, the address may be one of the real host's. */
    if ((port->listener >= 0 || errno == EADDRNOTAVAIL) &&
        !emulated_publish(&port->bound, &port->forwarded, error)) {
        io_close(&port->listener);
        return false;
    }
    return port->listener >= 0 || port->forwarded >= 0 ||
           links_explain_port(&port->bound, error_number, error);
}

/* Its listener keeps other sandboxes off the port until the forwarding has been withdrawn. */
static void close_port(struct port *port)
{
    if (port->forwarded >= 0)
        emulated_withdraw(&port->bound);
    io_close(&port->forwarded);
    io_close(&port->listener);
}

bool ports_add(struct ports *ports, const struct net_port *wanted, uint32_t count,
               jiffy_error *error)
{
    uint32_t before = ports->count;
    if (count > NET_PORTS_MAX - before)
        return error_set(error, JIFFY_ERROR_INVALID, "a sandbox can publish at most %d ports",
                         NET_PORTS_MAX);
    for (uint32_t i = 0; i < count; i++, ports->count++) {
        if (!open_port(&ports->items[ports->count], wanted[i], error)) {
            ports_truncate(ports, before);
            return false;
        }
    }
    return true;
}

void ports_truncate(struct ports *ports, uint32_t count)
{
    while (ports->count > count)
        close_port(&ports->items[--ports->count]);
}

void ports_withdraw(struct ports *ports, uint16_t guest_port)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < ports->count; i++) {
        if (ports->items[i].bound.guest == guest_port)
            close_port(&ports->items[i]);
        else
            ports->items[kept++] = ports->items[i];
    }
    ports->count = kept;
}

bool ports_lead_to(const struct ports *ports, uint16_t guest_port)
{
    for (uint32_t i = 0; i < ports->count; i++)
        if (ports->items[i].bound.guest == guest_port)
            return true;
    return false;
}

void ports_close(struct ports *ports)
{
    for (uint32_t i = 0; i < ports->count; i++)
        close_port(&ports->items[i]);
}

uint32_t ports_list(const struct ports *ports, int listeners[NET_LISTENERS_MAX],
                    uint16_t guest_ports[NET_LISTENERS_MAX])
{
    uint32_t count = 0;
    for (const struct port *port = ports->items; port < ports->items + ports->count; port++) {
        const int sockets[] = {port->listener, port->forwarded};
        for (size_t i = 0; i < sizeof(sockets) / sizeof(*sockets); i++) {
            if (sockets[i] < 0)
                continue;
            guest_ports[count] = port->bound.guest;
            listeners[count++] = sockets[i];
        }
    }
    return count;
}

void ports_describe(const struct ports *ports, jiffy_statistics *statistics)
{
    statistics->port_count = ports->count;
    for (uint32_t i = 0; i < ports->count; i++) {
        const struct net_port *bound = &ports->items[i].bound;
        jiffy_port *port = &statistics->ports[i];
        rule_show_address(bound->address, port->address);
        port->host = bound->host;
        port->guest = bound->guest;
    }
}
