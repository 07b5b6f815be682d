/* Digests such as "sha256:HEX", by which an image names and protects its parts. */
#pragma once

#include <nettle/nettle-meta.h>
#include <nettle/sha2.h>

#include "host/helpers/import/spool.h"

struct digest {
    const char *expected;
    const struct nettle_hash *hash;
    union {
        struct sha256_ctx sha256;
        struct sha512_ctx sha512;
    } state;
};

/* Refuses a malformed digest or NULL, so one that passes is safe in a path. */
struct digest digest_begin(const char *expected);
void digest_add(struct digest *digest, const void *bytes, size_t size);

/* `part` names what was read, for the message if it does not match. */
void digest_end(struct digest *digest, const char *part);

void digest_check(struct span span, const char *expected, const char *part);
