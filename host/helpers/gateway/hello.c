/* Finds the server name in a TLS ClientHello (RFC 8446, 6066). Reads guest-controlled bytes. */
#include "host/helpers/gateway/hello.h"

#include <stdbool.h>
#include <string.h>

#define CLIENT_HELLO 1
#define HANDSHAKE_HEADER 4
#define VERSION_AND_RANDOM 34
#define EXTENSION_SERVER_NAME 0
#define NAME_TYPE_HOST 0

/* Reading past its end gives zeros and empty parts, and sets `overrun` for good. */
struct cursor {
    const uint8_t *bytes;
    size_t size;
    bool overrun;
};

static struct cursor take(struct cursor *cursor, size_t size)
{
    cursor->overrun |= size > cursor->size;
    if (cursor->overrun)
        return (struct cursor){cursor->bytes, cursor->size = 0, true};
    struct cursor part = {cursor->bytes, size};
    cursor->bytes += size;
    cursor->size -= size;
    return part;
}

static size_t take_number(struct cursor *cursor, size_t width)
{
    struct cursor part = take(cursor, width);
    size_t number = 0;
    for (size_t i = 0; i < part.size; i++)
        number = number << 8 | part.bytes[i];
    return number;
}

/* A length of `width` bytes, and then that many. */
static struct cursor take_vector(struct cursor *cursor, size_t width)
{
    return take(cursor, take_number(cursor, width));
}

static bool is_used_up(const struct cursor *cursor)
{
    return !cursor->overrun && cursor->size == 0;
}

/* Servers would disagree on which of two names counts, so there may be only one. */
static bool find_in_hello(struct cursor hello, struct cursor *name)
{
    take(&hello, VERSION_AND_RANDOM);
    take_vector(&hello, 1); /* the session */
    take_vector(&hello, 2); /* cipher suites */
    take_vector(&hello, 1); /* compression */
    struct cursor extensions = hello.size > 0 ? take_vector(&hello, 2) : hello;
    while (extensions.size > 0) {
        size_t type = take_number(&extensions, 2);
        struct cursor extension = take_vector(&extensions, 2);
        if (type != EXTENSION_SERVER_NAME)
            continue;
        struct cursor list = take_vector(&extension, 2);
        if (name->size > 0 || take_number(&list, 1) != NAME_TYPE_HOST)
            return false;
        *name = take_vector(&list, 2);
        if (name->size == 0 || !is_used_up(&list) || !is_used_up(&extension))
            return false;
    }
    return is_used_up(&extensions) && is_used_up(&hello);
}

enum hello_status hello_find_name(const uint8_t *bytes, size_t size, const char **name,
                                  size_t *name_size)
{
    /* One message may be spread over any number of records. */
    static uint8_t joined[HELLO_SIZE_MAX];
    struct cursor stream = {bytes, size};
    for (size_t used = 0;;) {
        size_t type = take_number(&stream, 1), version = take_number(&stream, 2);
        if (!stream.overrun && (type != HELLO_RECORD_TYPE || version >> 8 != HELLO_MAJOR_VERSION))
            return HELLO_MALFORMED;
        struct cursor record = take_vector(&stream, 2);
        if (stream.overrun)
            return HELLO_INCOMPLETE;
        if (record.size == 0 || record.size > sizeof(joined) - used)
            return HELLO_MALFORMED;
        memcpy(joined + used, record.bytes, record.size);
        used += record.size;

        struct cursor message = {joined, used}, found = {joined};
        if (take_number(&message, 1) != CLIENT_HELLO)
            return HELLO_MALFORMED;
        struct cursor hello = take_vector(&message, HANDSHAKE_HEADER - 1);
        if (message.overrun)
            continue;
        if (!is_used_up(&message) || !find_in_hello(hello, &found))
            return HELLO_MALFORMED;
        *name = (const char *)found.bytes;
        *name_size = found.size;
        return HELLO_WHOLE;
    }
}
