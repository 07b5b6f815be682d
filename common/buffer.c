/* A growing first-in, first-out queue of bytes. Carries guest-controlled bytes. */
#include "common/buffer.h"

#include <stdlib.h>
#include <string.h>

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (buffer->data && buffer->start > 0 && buffer->capacity - buffer->end < size) {
        memmove(buffer->data, buffer->data + buffer->start, buffer_size(buffer));
        buffer->end -= buffer->start;
        buffer->start = 0;
    }
    if (!buffer->data || buffer->capacity - buffer->end < size) {
        size_t capacity = 2 * buffer->end + size + 1;
        char *data = realloc(buffer->data, capacity);
        if (!data)
            return NULL;
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->end;
}

bool buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return true;
    char *room = buffer_reserve(buffer, size);
    if (!room)
        return false;
    memcpy(room, data, size);
    buffer->end += size;
    return true;
}

bool buffer_append_within(struct buffer *buffer, const void *data, size_t size, size_t limit,
                          bool *is_cut)
{
    size_t room = limit - buffer_size(buffer);
    *is_cut |= size > room;
    return buffer_append(buffer, data, size < room ? size : room);
}

bool buffer_append_string(struct buffer *buffer, const char *text)
{
    return buffer_append(buffer, text, strlen(text) + 1);
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->start += size;
    if (buffer->start == buffer->end)
        buffer->start = buffer->end = 0;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
