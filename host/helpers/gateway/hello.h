/* Finds the server name in a TLS ClientHello. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The first two bytes of a TLS connection. */
#define HELLO_RECORD_TYPE 22
#define HELLO_MAJOR_VERSION 3

#define HELLO_SIZE_MAX (32 << 10)

enum hello_status {
    HELLO_INCOMPLETE,
    HELLO_MALFORMED,
    HELLO_WHOLE
};

/* `bytes` is the start of the stream. The name is empty if there is none, and lasts until the next
 * call. */
enum hello_status hello_find_name(const uint8_t *bytes, size_t size, const char **name,
                                  size_t *name_size);
