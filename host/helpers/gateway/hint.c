/* Says what a user can change so that something that was refused goes through. */
#include "host/helpers/gateway/hint.h"

#include <stdio.h>
#include <string.h>

#include "common/wire/rule.h"

static const char *const fixed_hints[][2] = {
    {"too_many_connections", "raise --net-connections, or close connections sooner"},
    {"too_frequent", "make fewer look-ups and connections each second, by keeping them open"},
    {"forged_source", "send from the guest's own address, or use --tap"},
    {"fragment", "keep a datagram to 1,472 bytes, or use --tap"},
    {"not_ipv4", "use IPv4, or --tap"},
    {"not_tcp_or_udp", "use TCP or UDP (ping is neither), or --tap"},
    {"bad_certificate",
     "the host does not trust this server; name its authority in $SSL_CERT_FILE"},
    {"no_tls", "the server broke off its TLS handshake; it needs TLS 1.2 or later"},
    {"wrong_host", "a request to a secret's host must name that host in one Host header"},
    {"bad_request", "a secret's host takes plain HTTP/1 requests, with no CONNECT"},
    {"bad_response",
     "the server must answer in HTTP/1, uncompressed, or a secret could hide there"},
};

static bool is(const char *text, const char *other)
{
    return text && strcmp(text, other) == 0;
}

static void advise_on_lookup(const struct journal_entry *entry, const char *name, char *hint)
{
    char address[RULE_ADDRESS_SIZE];
    if (entry->address_count > 0)
        snprintf(hint, HINT_SIZE, "its address is in a closed range; add --allow %s",
                 rule_show_address(entry->addresses[0], address));
    else if (is(name, RULE_HOST_NAME))
        snprintf(hint, HINT_SIZE, "add --allow localhost:PORT");
    else if (name)
        snprintf(hint, HINT_SIZE, "add --allow %s", name);
    else
        snprintf(hint, HINT_SIZE, "ask one question, for a name of letters, digits and dashes");
}

static void advise_on_connection(const struct journal_entry *entry, const char *name, char *hint)
{
    char address[RULE_ADDRESS_SIZE];
    const char *reason = entry->refusal, *host = rule_show_address(entry->address, address);
    const char *why = "";
    /* On the web's own ports, a name opens only what can be checked. */
    bool is_web_port = entry->port == RULE_PORT_HTTP || entry->port == RULE_PORT_HTTPS;
    bool name_will_do = !is_web_port;
    if (is(reason, "not_allowed")) {
        name_will_do = !is_web_port || is(entry->protocol, "tcp");
    } else if (is(reason, "closed_range")) {
        why = "the address is in a closed range; ";
        name_will_do = false;
    } else if (is(reason, "wrong_name")) {
        why = "that Host or SNI is not an allowed name that was looked up at this address; ";
        name_will_do = true;
    } else if (is(reason, "no_name")) {
        why = "it has no Host or SNI; ";
        name_will_do = false;
    } else if (is(reason, "not_web")) {
        why = "this rule passes only TLS and HTTP/1, without CONNECT; ";
    } else {
        why = "servers could read this request differently; to pass it unchecked, ";
        name_will_do = false;
    }
    snprintf(hint, HINT_SIZE, "%sadd --allow %s:%u", why, name && name_will_do ? name : host,
             entry->port);
}

void hint_compose(const struct journal_entry *entry, char hint[HINT_SIZE])
{
    for (size_t i = 0; i < sizeof(fixed_hints) / sizeof(*fixed_hints); i++) {
        if (is(entry->refusal, fixed_hints[i][0])) {
            snprintf(hint, HINT_SIZE, "%s", fixed_hints[i][1]);
            return;
        }
    }
    char plain[NAME_SIZE];
    bool has_name = entry->name_size > 0 && name_take(plain, entry->name, entry->name_size);
    if (is(entry->event, "lookup"))
        advise_on_lookup(entry, has_name ? plain : NULL, hint);
    else if (is(entry->event, "packet"))
        snprintf(hint, HINT_SIZE, "no rule passes such a packet; use --tap");
    else
        advise_on_connection(entry, has_name ? plain : NULL, hint);
}
