/* One entry of an allow-list, as a user types it. */
#include "common/wire/rule.h"

#include <arpa/inet.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define BLANKS " \t\r\n"
#define TYPED_MAX 1024

bool rule_take_number(const char *text, unsigned most, unsigned *number)
{
    size_t length = strspn(text, DIGITS);
    *number = (unsigned)strtoul(text, NULL, 10);
    return length > 0 && length <= 5 && !text[length] && *number <= most;
}

bool rule_take_address(const char *text, uint32_t *address)
{
    struct in_addr parsed = {0};
    bool valid = inet_pton(AF_INET, text, &parsed) == 1;
    *address = ntohl(parsed.s_addr);
    return valid;
}

bool rule_take_port(const char *typed, struct net_port *port)
{
    char text[64], *protocol = text, *colon;
    unsigned guest, host = 0;
    if ((size_t)snprintf(text, sizeof(text), "%s", typed) >= sizeof(text))
        return false;
    strsep(&protocol, "/");
    if ((protocol && strcasecmp(protocol, "tcp") != 0) ||
        !rule_take_number((colon = strrchr(text, ':')) ? colon + 1 : text, UINT16_MAX, &guest))
        return false;

    port->address = NET_LOOPBACK;
    if (colon) {
        *colon = '\0';
        const char *number = (colon = strrchr(text, ':')) ? colon + 1 : text;
        if (*number && !rule_take_number(number, UINT16_MAX, &host))
            return false;
    }
    if (colon) {
        *colon = '\0';
        if (strcasecmp(text, "localhost") != 0 && !rule_take_address(text, &port->address))
            return false;
    }
    port->host = (uint16_t)host;
    port->guest = (uint16_t)guest;
    return guest != 0;
}

const char *rule_show_address(uint32_t address, char text[RULE_ADDRESS_SIZE])
{
    return inet_ntop(AF_INET, &(struct in_addr){htonl(address)}, text, RULE_ADDRESS_SIZE);
}

bool rule_covers_name(const struct rule *rule, const char *name)
{
    size_t length = strlen(name), parent = strlen(rule->name);
    if (rule->kind == RULE_SUBDOMAINS)
        return length > parent && name[length - parent - 1] == '.' &&
               strcmp(name + length - parent, rule->name) == 0;
    return rule->kind == RULE_NAME && strcmp(name, rule->name) == 0;
}

bool rule_covers_server(const struct rule *rule, const char *name, uint16_t port)
{
    if (rule->port != port)
        return false;
    return strcmp(name, RULE_HOST_NAME) == 0 ? rule->kind == RULE_RANGE
                                             : rule_covers_name(rule, name);
}

void rule_format(const struct rule *rule, char text[RULE_TEXT_SIZE])
{
    char address[RULE_ADDRESS_SIZE];
    const char *host = rule->kind == RULE_PUBLIC  ? "*"
                       : rule->kind == RULE_RANGE ? rule_show_address(rule->address, address)
                                                  : rule->name;
    char prefix[16] = "", port[8] = "";
    if (rule->kind == RULE_RANGE && rule->prefix < 32)
        snprintf(prefix, sizeof(prefix), "/%u", rule->prefix);
    if (rule->port)
        snprintf(port, sizeof(port), ":%u", rule->port);
    char *end = stpcpy(text, rule->kind == RULE_SUBDOMAINS ? "*." : "");
    stpcpy(stpcpy(stpcpy(end, host), prefix), port);
}

__attribute__((format(printf, 2, 3))) static bool refuse(char problem[RULE_PROBLEM_SIZE],
                                                         const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, RULE_PROBLEM_SIZE, format, arguments);
    va_end(arguments);
    return false;
}

static bool suggest(char problem[RULE_PROBLEM_SIZE], const char *why, const struct rule *meant)
{
    char text[RULE_TEXT_SIZE];
    rule_format(meant, text);
    return refuse(problem, "%s; write '%s'", why, text);
}

static bool parse_range(char *host, struct rule *rule, char problem[RULE_PROBLEM_SIZE])
{
    char *prefix = host;
    strsep(&prefix, "/");
    rule->kind = RULE_RANGE;
    rule->prefix = 32;
    if (!rule_take_address(host, &rule->address))
        return refuse(problem, "an address is four numbers up to 255, with no leading zeros");
    if (prefix && !rule_take_number(prefix, 32, &rule->prefix))
        return refuse(problem, "a range ends with a number of bits from /0 to /32");

    uint32_t stray = rule->address & ~rule_mask(rule->prefix);
    rule->address -= stray;
    return !stray || suggest(problem, "the address is not the first of its range", rule);
}

static bool parse_name(const char *host, struct rule *rule, char problem[RULE_PROBLEM_SIZE])
{
    const char *name = host + (strncmp(host, "*.", 2) == 0 ? 2 : host[0] == '.');
    rule->kind = name == host ? RULE_NAME : RULE_SUBDOMAINS;
    if (strchr(name, '*'))
        return refuse(problem, "a star stands alone, or for whole names as in '*.example.com'");
    if (!name_take(rule->name, name, strlen(name)))
        return refuse(problem, "a name is up to 253 letters, digits, dashes and underscores, with "
                               "at most 63 between dots; write any other letters in Punycode");
    if (host[0] == '.')
        return suggest(problem, "it starts with a dot", rule);
    if (rule->kind == RULE_NAME &&
        (strcmp(rule->name, "localhost") == 0 || strcmp(rule->name, RULE_HOST_NAME) == 0))
        *rule = (struct rule){RULE_RANGE, NET_LOOPBACK, 32, rule->port};
    return true;
}

/* HOST[:PORT]. A port that is set already is the default. */
static bool parse_host_and_port(char *host, struct rule *rule, char problem[RULE_PROBLEM_SIZE])
{
    char *port = host;
    unsigned number = rule->port;
    strsep(&port, ":");
    if (host[0] == '[' || (port && strchr(port, ':')))
        return refuse(problem, "sandboxes have no IPv6; name the host, or its IPv4 address");
    if (port && (!rule_take_number(port, UINT16_MAX, &number) || number == 0))
        return refuse(problem, "a port is one number from 1 to 65535; leave it out for all");
    rule->port = (uint16_t)number;

    if (!*host)
        return refuse(problem, "it names no host; write a name, an address, a range or '*'");
    if (strcmp(host, "*") == 0)
        return true;
    bool is_numeric = strspn(host, DIGITS ".") == strcspn(host, "/");
    return is_numeric ? parse_range(host, rule, problem) : parse_name(host, rule, problem);
}

/* Never taken as it is, since its path would promise a narrower rule than there can be. */
static bool refuse_url(char *text, struct rule *rule, char problem[RULE_PROBLEM_SIZE])
{
    static const struct {
        const char *start;
        uint16_t port;
    } schemes[] = {{"https:", 443}, {"http:", 80}, {"wss:", 443},
                   {"ws:", 80},     {"ssh:", 22},  {"git:", 9418}};
    for (size_t i = 0; i < sizeof(schemes) / sizeof(*schemes); i++)
        if (strncasecmp(text, schemes[i].start, strlen(schemes[i].start)) == 0)
            rule->port = schemes[i].port;

    char *host = strstr(text, "://");
    host = host ? host + strlen("://") : text;
    host[strcspn(host, "/?#")] = '\0';
    host = strrchr(host, '@') ? strrchr(host, '@') + 1 : host;
    char *colon = strchr(host, ':');
    if (host != text && colon && !strchr(DIGITS ":", colon[1]) && !strstr(text, "://")) {
        *colon = '\0'; /* git@example.com:path */
        rule->port = 22;
    }
    return parse_host_and_port(host, rule, problem) &&
           suggest(problem, "it is a URL, and a rule opens a whole host", rule);
}

bool rule_parse(const char *typed, struct rule *rule, char problem[RULE_PROBLEM_SIZE])
{
    char text[TYPED_MAX];
    *rule = (struct rule){RULE_PUBLIC};
    size_t length = (size_t)snprintf(text, sizeof(text), "%s", typed + strspn(typed, BLANKS));
    if (length >= sizeof(text))
        return refuse(problem, "it is too long");
    while (length > 0 && strchr(BLANKS, text[length - 1]))
        text[--length] = '\0';

    const char *slash = strchr(text, '/');
    bool is_range = slash && strspn(text, DIGITS ".") == (size_t)(slash - text) &&
                    strspn(slash + 1, DIGITS "-") > 0;
    bool is_ipv6 = strstr(text, "::") && !strstr(text, "://");
    if (strchr(text, '@') || (slash && !is_range && !is_ipv6))
        return refuse_url(text, rule, problem);
    if (text[strcspn(text, ",;" BLANKS)])
        return refuse(problem, "it is a list; give each host and port a rule of its own");
    return parse_host_and_port(text, rule, problem);
}
