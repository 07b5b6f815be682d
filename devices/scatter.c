/* A run of bytes that is scattered over guest memory. Its lengths are guest-controlled. */
#include "devices/scatter.h"

#include <string.h>

static bool consume(struct scatter *scatter, uint8_t *destination, const uint8_t *source,
                    uint64_t size)
{
    if (size > scatter->size)
        return false;
    scatter->size -= size;
    for (uint64_t done = 0; done < size;) {
        struct iovec *part = scatter->parts;
        size_t step = part->iov_len < size - done ? part->iov_len : size - done;
        if (destination)
            memcpy(destination + done, part->iov_base, step);
        if (source)
            memcpy(part->iov_base, source + done, step);
        done += step;
        *part = (struct iovec){(uint8_t *)part->iov_base + step, part->iov_len - step};
        if (part->iov_len == 0) {
            scatter->parts++;
            scatter->count--;
        }
    }
    return true;
}

bool scatter_read(struct scatter *scatter, void *destination, uint64_t size)
{
    return consume(scatter, destination, NULL, size);
}

bool scatter_write(struct scatter *scatter, const void *source, uint64_t size)
{
    return consume(scatter, NULL, source, size);
}

bool scatter_skip(struct scatter *scatter, uint64_t size)
{
    return consume(scatter, NULL, NULL, size);
}

void scatter_truncate(struct scatter *scatter, uint64_t size)
{
    while (scatter->size > size) {
        struct iovec *last = &scatter->parts[scatter->count - 1];
        size_t cut = last->iov_len < scatter->size - size ? last->iov_len : scatter->size - size;
        last->iov_len -= cut;
        scatter->size -= cut;
        if (last->iov_len == 0)
            scatter->count--;
    }
}

uint8_t *scatter_take_last(struct scatter *scatter)
{
    if (scatter->size == 0)
        return NULL;
    const struct iovec *last = &scatter->parts[scatter->count - 1];
    uint8_t *byte = (uint8_t *)last->iov_base + last->iov_len - 1;
    scatter_truncate(scatter, scatter->size - 1);
    return byte;
}

struct scatter scatter_front(const struct scatter *scatter, uint64_t limit, struct iovec *spare)
{
    struct scatter front = {scatter->parts, 0, 0};
    while (front.count < scatter->count && front.parts[front.count].iov_len <= limit - front.size)
        front.size += front.parts[front.count++].iov_len;
    if (front.count > 0)
        return front;
    *spare = (struct iovec){scatter->parts[0].iov_base, limit};
    return (struct scatter){spare, 1, limit};
}
