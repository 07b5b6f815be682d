/* A run of bytes that is scattered over guest memory, consumed from the front. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

/* No part is empty, and `size` is the sum of all. */
struct scatter {
    struct iovec *parts;
    unsigned count;
    uint64_t size;
};

/* Each of these consumes `size` bytes, or nothing and returns false if there are fewer. */
bool scatter_read(struct scatter *scatter, void *destination, uint64_t size);
bool scatter_write(struct scatter *scatter, const void *source, uint64_t size);
bool scatter_skip(struct scatter *scatter, uint64_t size);

/* Drops all but the first `size` bytes. */
void scatter_truncate(struct scatter *scatter, uint64_t size);

/* Takes the last byte off, and returns where it is, or NULL. */
uint8_t *scatter_take_last(struct scatter *scatter);

/*
 * Between 1 and `limit` bytes from the front of a scatter that is not empty, without consuming
 * them. The result may be stored in `spare`.
 */
struct scatter scatter_front(const struct scatter *scatter, uint64_t limit, struct iovec *spare);
