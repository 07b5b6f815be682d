/* A growing first-in, first-out queue of bytes. The agent and libjiffy share it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* All zeros is an empty buffer. */
struct buffer {
    char *data;
    size_t start, end, capacity;
};

static inline size_t buffer_size(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

static inline char *buffer_front(const struct buffer *buffer)
{
    return buffer->data ? buffer->data + buffer->start : NULL;
}

/* Returns room for `size` bytes at the end, or NULL. The caller adds what it used to `end`. */
char *buffer_reserve(struct buffer *buffer, size_t size);
bool buffer_append(struct buffer *buffer, const void *data, size_t size);

/* Appends no more than takes the buffer to `limit`, and sets `is_cut` if that drops a byte. */
bool buffer_append_within(struct buffer *buffer, const void *data, size_t size, size_t limit,
                          bool *is_cut);
bool buffer_append_string(struct buffer *buffer, const char *text); /* with its NUL */

/* Drops bytes from the front. They stay readable until the buffer next grows. */
void buffer_consume(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);
