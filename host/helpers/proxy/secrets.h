/* Puts secrets into a request's headers, and blots them out of what comes back. */
#pragma once

#include "common/buffer.h"
#include "common/wire/proxy.h"

/* They last as long as the process. False if a host is malformed. */
bool secrets_init(const struct proxy_start *start);

/* The secrets of one connection. Starts out as zeros. */
struct secrets {
    uint32_t allowed, used; /* a bit for each: its host's, and those in the current request */
    struct buffer encoded;  /* Basic credentials that held one, each with its NUL */
    struct buffer held;     /* the end of a body so far, where one may have begun */
    struct buffer original; /* ends with the same, unblotted */
};

void secrets_choose(struct secrets *secrets, const struct proxy_handover *connection);
void secrets_begin_request(struct secrets *secrets);

/* These append to `output`, and are false without memory or past a bound on its growth. */
bool secrets_insert(struct secrets *secrets, const char *value, struct buffer *output);
bool secrets_insert_basic(struct secrets *secrets, const char *value, struct buffer *output);

/* With as many stars, so that a Content-Length stays true. False without memory. */
bool secrets_blot(const struct secrets *secrets, struct buffer *text);

/* Adds a piece of a body to `held` and blots that. Returns how much of its front may go on, or -1.
 */
ptrdiff_t secrets_blot_stream(struct secrets *secrets, const char *bytes, size_t size);

/* With commas between them. */
void secrets_name_used(const struct secrets *secrets, char *names, size_t size);

void secrets_release(struct secrets *secrets);
