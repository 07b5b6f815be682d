/* Puts secrets into requests, and blots them out of responses. Reads guest-controlled bytes. */
#include "host/helpers/proxy/secrets.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define BASIC "Basic "
#define OUTPUT_MAX (256 << 10)

static const struct proxy_start *start;
static struct rule hosts[NET_DIVERTED_MAX];
static char placeholders[PROXY_SECRETS_MAX][PROXY_PLACEHOLDER_SIZE];

bool secrets_init(const struct proxy_start *given)
{
    char problem[RULE_PROBLEM_SIZE];
    start = given;
    for (uint32_t i = 0; i < start->secret_count; i++)
        snprintf(placeholders[i], sizeof(*placeholders), PROXY_PLACEHOLDER, start->secrets[i].name);
    for (uint32_t i = 0; i < start->host_count; i++)
        if (!rule_parse(start->hosts[i].rule, &hosts[i], problem))
            return false;
    return true;
}

/* Only this host's own loopback can do without TLS, whatever the gateway says. */
void secrets_choose(struct secrets *secrets, const struct proxy_handover *connection)
{
    for (uint32_t i = 0; i < start->host_count; i++)
        if (rule_covers_server(&hosts[i], connection->name, connection->port) &&
            (connection->is_tls || hosts[i].kind == RULE_RANGE))
            secrets->allowed |= 1u << start->hosts[i].secret;
}

void secrets_begin_request(struct secrets *secrets)
{
    secrets->used = 0;
    buffer_consume(&secrets->encoded, buffer_size(&secrets->encoded));
}

/* The one whose placeholder starts here, or -1. */
static int find_placeholder(const struct secrets *secrets, const char *text)
{
    for (uint32_t i = 0; i < start->secret_count; i++)
        if ((secrets->allowed >> i & 1) &&
            strncmp(text, placeholders[i], strlen(placeholders[i])) == 0)
            return (int)i;
    return -1;
}

bool secrets_insert(struct secrets *secrets, const char *value, struct buffer *output)
{
    while (*value) {
        int found = *value == PROXY_PLACEHOLDER[0] ? find_placeholder(secrets, value) : -1;
        const char *piece = found < 0 ? value : start->secrets[found].value;
        if (buffer_size(output) > OUTPUT_MAX ||
            !buffer_append(output, piece, found < 0 ? 1 : strlen(piece)))
            return false;
        secrets->used |= found < 0 ? 0 : 1u << found;
        value += found < 0 ? 1 : strlen(placeholders[found]);
    }
    return true;
}

static bool add_encoded(struct secrets *secrets, const struct buffer *credentials,
                        struct buffer *output)
{
    size_t size = buffer_size(credentials);
    char *text = buffer_reserve(&secrets->encoded, 2 * size + sizeof("===="));
    if (!text)
        return false;
    size_t length = (size_t)EVP_EncodeBlock(
        (unsigned char *)text, (const unsigned char *)buffer_front(credentials), (int)size);
    secrets->encoded.end += length + 1;
    return buffer_append(output, BASIC, strlen(BASIC)) && buffer_append(output, text, length);
}

/* RFC 7617. Credentials without a placeholder pass as they are. */
bool secrets_insert_basic(struct secrets *secrets, const char *value, struct buffer *output)
{
    if (strncasecmp(value, BASIC, strlen(BASIC)) != 0)
        return secrets_insert(secrets, value, output);
    const char *encoded = value + strlen(BASIC);
    char *plain = calloc(1, strlen(encoded) + 1);
    struct buffer credentials = {0};
    uint32_t used_before = secrets->used;
    secrets->used = 0;
    bool is_done = plain && (EVP_DecodeBlock((unsigned char *)plain, (const unsigned char *)encoded,
                                             (int)strlen(encoded)) < 0 ||
                             secrets_insert(secrets, plain, &credentials));
    is_done = is_done && (secrets->used ? add_encoded(secrets, &credentials, output)
                                        : secrets_insert(secrets, value, output));
    secrets->used |= used_before;
    buffer_free(&credentials);
    free(plain);
    return is_done;
}

/* Bytes as the server sent them, and as the guest is to get them. Matches may overlap. */
struct blotter {
    const char *original;
    char *blotted;
    size_t size, longest; /* the second of what it has looked for */
};

static void blot_one(struct blotter *blotter, const char *text)
{
    size_t length = strlen(text);
    const char *next = blotter->original, *end = next + blotter->size;
    for (; (next = memmem(next, (size_t)(end - next), text, length)); next++)
        memset(blotter->blotted + (next - blotter->original), '*', length);
    blotter->longest = MAX(blotter->longest, length);
}

static void blot_all(const struct secrets *secrets, struct blotter *blotter)
{
    const struct buffer *encoded = &secrets->encoded;
    for (size_t offset = 0; offset < buffer_size(encoded);
         offset += strlen(buffer_front(encoded) + offset) + 1)
        blot_one(blotter, buffer_front(encoded) + offset);
    for (uint32_t i = 0; i < start->secret_count; i++)
        if (secrets->allowed >> i & 1)
            blot_one(blotter, start->secrets[i].value);
}

bool secrets_blot(const struct secrets *secrets, struct buffer *text)
{
    size_t size = buffer_size(text);
    char *copy = size > 0 ? malloc(size) : NULL;
    if (!copy)
        return size == 0;
    blot_all(secrets,
             &(struct blotter){memcpy(copy, buffer_front(text), size), buffer_front(text), size});
    free(copy);
    return true;
}

/*
 * What is held back must not depend on the values, or a guest could have a server echo its guesses
 * and learn one letter by letter. No value has a control character, so a whole line goes at once.
 */
ptrdiff_t secrets_blot_stream(struct secrets *secrets, const char *bytes, size_t size)
{
    struct buffer *held = &secrets->held, *original = &secrets->original;
    buffer_consume(original, buffer_size(original) - buffer_size(held));
    if (!buffer_append(original, bytes, size) || !buffer_append(held, bytes, size))
        return -1;
    struct blotter blotter = {buffer_front(original), buffer_front(held), buffer_size(held)};
    if (!blotter.original || !blotter.blotted)
        return 0;
    blot_all(secrets, &blotter);
    size_t cleared = blotter.size;
    while (cleared > 0 && blotter.size - cleared + 1 < blotter.longest &&
           (unsigned char)blotter.original[cleared - 1] >= ' ')
        cleared--;
    return (ptrdiff_t)cleared;
}

void secrets_name_used(const struct secrets *secrets, char *names, size_t size)
{
    *names = '\0';
    for (uint32_t i = 0; i < start->secret_count; i++) {
        size_t used = strlen(names);
        if (secrets->used >> i & 1)
            snprintf(names + used, size - used, "%s%s", used ? "," : "", start->secrets[i].name);
    }
}

void secrets_release(struct secrets *secrets)
{
    buffer_free(&secrets->encoded);
    buffer_free(&secrets->held);
    buffer_free(&secrets->original);
}
