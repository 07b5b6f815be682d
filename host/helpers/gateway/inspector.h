/*
 * Follows what a guest sends on a connection that is open for a name, and checks each name in it.
 */
#pragma once

#include "host/helpers/gateway/policy.h"

#define INSPECTOR_SWITCH "HTTP/1.1 101"

enum inspector_state {
    INSPECTOR_START,
    INSPECTOR_FIRST_LINE, /* of what does not seem to be HTTP */
    INSPECTOR_HELLO,
    INSPECTOR_HEAD,
    INSPECTOR_EXPECTING, /* the body of a request with Expect, which may never come */
    INSPECTOR_MOVING,    /* nothing passes until inspector_start_over */
    INSPECTOR_BODY,
    INSPECTOR_CHUNK_SIZE,
    INSPECTOR_CHUNK,
    INSPECTOR_CHUNK_END,
    INSPECTOR_TRAILER,
    INSPECTOR_UPGRADE, /* waits for the server's answer */
    INSPECTOR_DONE,    /* all the rest passes */
};

struct inspector {
    const struct policy *policy;
    uint32_t address;
    uint16_t port;
    bool web_only;

    enum inspector_state state;
    uint64_t remaining; /* of a body or a chunk */
    size_t matched;     /* in the first line, of "HTTP/" */
    bool has_words, has_request;
    bool is_chunked, may_switch; /* of the current request */
    size_t answer_size;          /* of the server's first bytes, or of its first since an Expect */
    char answer[sizeof(INSPECTOR_SWITCH) - 1];

    const char *refusal; /* for the log, once the connection must end */
    size_t name_size;
    char name[NAME_SIZE]; /* the last that was asked for: any bytes, and cut off if long */
};

void inspector_init(struct inspector *inspector, const struct policy *policy,
                    enum policy_verdict verdict, uint32_t address, uint16_t port);

/*
 * Returns how many of the bytes may go to the server. Show it the others again, with more, unless
 * `refusal` is set. It holds back less than 64 KiB, and changes one byte of an Upgrade header that
 * it cannot follow.
 */
size_t inspector_clear(struct inspector *inspector, char *bytes, size_t size);

/* Takes what the server sends. */
void inspector_hear(struct inspector *inspector, const char *bytes, size_t size);

/* In INSPECTOR_MOVING, once the server has a new connection in place of the old. */
void inspector_start_over(struct inspector *inspector);
