/* What the command shows of a sandbox's network. Reads guest-controlled bytes: its log. */
#include "sdk/cli/network.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/wire/rule.h"
#include "sdk/cli/print/output.h"

#define PORT_TEXT_SIZE sizeof(", 255.255.255.255:65535->65535")

void network_announce_ports(jiffy_sandbox *sandbox, const struct options *options)
{
    jiffy_statistics figures = JIFFY_OPTIONS(jiffy_statistics);
    if (!options->published.items || !jiffy_sandbox_statistics(sandbox, &figures, NULL))
        return;
    /* Those of an update come last. */
    size_t count = MIN(options->published.count, figures.port_count);
    const jiffy_port *port = figures.ports + figures.port_count - count;
    for (size_t i = 0; i < count; i++, port++) {
        struct net_port asked;
        if (rule_take_port(options->published.items[i], &asked) && asked.host == 0)
            output_note("port %u is published at %s:%u", port->guest, port->address, port->host);
    }
}

const char *network_list_ports(const jiffy_statistics *figures)
{
    static char text[JIFFY_PORTS_MAX * PORT_TEXT_SIZE];
    char *end = text;
    *end = '\0';
    for (const jiffy_port *port = figures->ports; port < figures->ports + figures->port_count;
         port++)
        end += snprintf(end, PORT_TEXT_SIZE, "%s%s:%u->%u", end > text ? ", " : "", port->address,
                        port->host, port->guest);
    return text;
}

json_t *network_describe_json(const jiffy_statistics *figures)
{
    json_t *ports = output_need(json_array());
    for (const jiffy_port *port = figures->ports; port < figures->ports + figures->port_count;
         port++)
        json_array_append_new(ports, json_pack("{sssisi}", "address", port->address, "host_port",
                                               port->host, "guest_port", port->guest));
    return json_pack("{sIsIsIso}", "sent", figures->network_sent, "received",
                     figures->network_received, "refused", figures->network_refused, "ports",
                     ports);
}

void network_explain_refusal(jiffy_sandbox *sandbox)
{
    char *log = jiffy_sandbox_log(sandbox, JIFFY_LOG_NETWORK, NULL, NULL), *rest = log;
    json_t *last = NULL;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        json_t *entry = json_loads(line, 0, NULL);
        bool is_refusal = json_object_get(entry, "reason") != NULL;
        json_decref(is_refusal ? last : entry);
        last = is_refusal ? entry : last;
    }

    const char *reason, *hint, *name = NULL, *address = "a packet";
    int port = 0;
    if (last && json_unpack(last, "{sssss?ss?ss?i}", "reason", &reason, "hint", &hint, "name",
                            &name, "address", &address, "port", &port) == 0) {
        char suffix[16] = "";
        if (port)
            snprintf(suffix, sizeof(suffix), ":%d", port);
        output_note("the network's policy refused %s%s (%s): %s; --net-log lists every attempt",
                    name ? name : address, suffix, reason, hint);
    }
    json_decref(last);
    jiffy_free(log);
}
