/*
 * Reads the head of an HTTP/1 request (RFC 9112). Reads guest-controlled bytes.
 *
 * It refuses whatever two servers might read differently, since a request could hide another one
 * there. So it is far stricter than a general parser.
 */
#include "host/helpers/gateway/request.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define SIZE_DIGITS_MAX 15

struct text {
    const char *bytes;
    size_t size;
};

/* Takes what comes before the first `separator`, or all, and skips the separator. */
static struct text take_until(struct text *text, char separator)
{
    const char *found = memchr(text->bytes, separator, text->size);
    struct text front = {text->bytes, found ? (size_t)(found - text->bytes) : text->size};
    text->bytes += front.size + (found != NULL);
    text->size -= front.size + (found != NULL);
    return front;
}

static bool starts_with(struct text text, const char *start)
{
    return text.size >= strlen(start) && strncasecmp(text.bytes, start, strlen(start)) == 0;
}

static bool is(struct text text, const char *word)
{
    return text.size == strlen(word) && starts_with(text, word);
}

static bool is_token(struct text text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum((unsigned char)text.bytes[i]) &&
            (!text.bytes[i] || !strchr("!#$%&'*+-.^_`|~", text.bytes[i])))
            return false;
    return text.size > 0;
}

static bool has_control(struct text text)
{
    for (size_t i = 0; i < text.size; i++)
        if (iscntrl((unsigned char)text.bytes[i]) && text.bytes[i] != '\t')
            return true;
    return false;
}

static struct text trim(struct text text)
{
    while (text.size > 0 && isblank((unsigned char)text.bytes[text.size - 1]))
        text.size--;
    for (; text.size > 0 && isblank((unsigned char)text.bytes[0]); text.size--)
        text.bytes++;
    return text;
}

bool request_take_size(const char *digits, size_t size, unsigned base, uint64_t *value)
{
    static const char all[] = "0123456789abcdef";
    *value = 0;
    for (size_t i = 0; i < size; i++) {
        const char *digit = memchr(all, tolower((unsigned char)digits[i]), base);
        if (!digit)
            return false;
        *value = *value * base + (uint64_t)(digit - all);
    }
    return size > 0 && size <= SIZE_DIGITS_MAX;
}

bool request_has_valid_line(const char *line, size_t size)
{
    struct text rest = {line, size};
    return !has_control(rest) && !memchr(line, '\t', size) && is_token(take_until(&rest, ' ')) &&
           take_until(&rest, ' ').size > 0 && (is(rest, "HTTP/1.1") || is(rest, "HTTP/1.0"));
}

bool request_has_valid_field(const char *line, size_t size)
{
    struct text rest = {line, size};
    return !has_control(rest) && memchr(line, ':', size) && is_token(take_until(&rest, ':'));
}

/* A server takes the host in a whole URL over the header's. */
static bool stays_on_host(struct text target, struct text host)
{
    if (starts_with(target, "/") || is(target, "*"))
        return true;
    if (!starts_with(target, "http://"))
        return false;
    take_until(&target, '/');
    take_until(&target, '/');
    struct text authority = take_until(&target, '/');
    return authority.size == host.size && memcmp(authority.bytes, host.bytes, host.size) == 0;
}

static struct text take_line(struct text *head)
{
    struct text line = take_until(head, '\r');
    take_until(head, '\n');
    return line;
}

bool request_parse(const char *head, size_t size, struct request *request)
{
    struct text rest = {head, size}, first = take_line(&rest), host = {head};
    unsigned hosts = 0, framings = 0;
    *request = (struct request){head};
    for (struct text line; (line = take_line(&rest)).size > 0;) {
        if (!request_has_valid_field(line.bytes, line.size))
            return false;
        struct text name = take_until(&line, ':'), value = trim(line);
        if (is(name, "Host")) {
            hosts++;
            host = value;
        } else if (is(name, "Content-Length")) {
            if (++framings > 1 || !request_take_size(value.bytes, value.size, 10, &request->length))
                return false;
        } else if (is(name, "Transfer-Encoding")) {
            request->chunked = is(value, "chunked") && first.bytes[first.size - 1] == '1';
            if (++framings > 1 || !request->chunked)
                return false;
        } else if (is(name, "Upgrade")) {
            request->upgrade = name.bytes;
            request->wants_websocket = is(value, "websocket");
        } else if (is(name, "Expect")) {
            request->expects_continue = is(value, "100-continue");
        }
    }
    request->is_tunnel = is(take_until(&first, ' '), "CONNECT");
    struct text target = take_until(&first, ' ');
    request->is_for_proxy = request->is_tunnel || starts_with(target, "http://");
    request->leaves_host = !stays_on_host(target, host);
    if (hosts > 1)
        return false;

    struct text name = take_until(&host, ':');
    request->host = name.bytes;
    request->host_size = name.size;
    return host.size == 0 || request_take_size(host.bytes, host.size, 10, &(uint64_t){0});
}
