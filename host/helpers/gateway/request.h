/* Reads the parts of an HTTP/1 request that say whom it is for, and where it ends. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define REQUEST_HEAD_MAX (48 << 10)

struct request {
    const char *host; /* without a port; points into the head */
    size_t host_size;
    uint64_t length;     /* of the body */
    const char *upgrade; /* the start of that header's line, or NULL */
    bool chunked, wants_websocket, expects_continue;
    bool is_for_proxy; /* it is a CONNECT, or has a whole URL */
    bool is_tunnel;    /* the first of those */
    bool leaves_host;  /* its target is neither a path nor a URL of its Host */
};

/* Whether a line, without its end, is METHOD TARGET HTTP/1.x, or NAME:VALUE. */
bool request_has_valid_line(const char *line, size_t size);
bool request_has_valid_field(const char *line, size_t size);

/* `head` is a valid first line and more, up to an empty one. CR and LF come only as their ends. */
bool request_parse(const char *head, size_t size, struct request *request);

/* Nothing but digits of the base, 10 or 16. */
bool request_take_size(const char *digits, size_t size, unsigned base, uint64_t *value);
