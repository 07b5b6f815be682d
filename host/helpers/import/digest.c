/* Digests, as in the OCI image specification's descriptor.md. */
#include "host/helpers/import/digest.h"

#include <nettle/base16.h>
#include <string.h>

#include "host/helpers/report.h"

struct digest digest_begin(const char *expected)
{
    static const struct nettle_hash *const hashes[] = {&nettle_sha256, &nettle_sha512};
    for (size_t i = 0; expected && i < sizeof(hashes) / sizeof(hashes[0]); i++) {
        size_t length = strlen(hashes[i]->name), digits = 2 * (size_t)hashes[i]->digest_size;
        if (strncmp(expected, hashes[i]->name, length) != 0 || expected[length] != ':' ||
            strlen(expected) != length + 1 + digits ||
            strspn(expected + length + 1, "0123456789abcdef") != digits)
            continue;
        struct digest digest = {expected, hashes[i]};
        digest.hash->init(&digest.state);
        return digest;
    }
    report_failure(JIFFY_ERROR_DAMAGED, "'%.150s' is not a SHA-256 or SHA-512 digest",
                   expected ? expected : "");
}

void digest_add(struct digest *digest, const void *bytes, size_t size)
{
    digest->hash->update(&digest->state, size, bytes);
}

void digest_end(struct digest *digest, const char *part)
{
    uint8_t value[SHA512_DIGEST_SIZE];
    char text[2 * sizeof(value) + 1] = "";
    digest->hash->digest(&digest->state, digest->hash->digest_size, value);
    base16_encode_update(text, digest->hash->digest_size, value);
    if (strcmp(text, strchr(digest->expected, ':') + 1) != 0)
        report_failure(JIFFY_ERROR_DAMAGED, "%s does not match its digest %s; get the image again",
                       part, digest->expected);
}

void digest_check(struct span span, const char *expected, const char *part)
{
    static uint8_t bytes[256 << 10];
    struct digest digest = digest_begin(expected);
    for (uint64_t done = 0, step; done < span.size; done += step) {
        step = span.size - done < sizeof(bytes) ? span.size - done : sizeof(bytes);
        spool_read(span, done, bytes, step);
        digest_add(&digest, bytes, step);
    }
    digest_end(&digest, part);
}
