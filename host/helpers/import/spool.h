/* A scratch file that holds every entry which has been read, so that memory need not. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SPOOL_BLOCK_SIZE 4096

/* Bytes in a file. */
struct span {
    int fd;
    uint64_t offset, size;
};

/* A file, folder, link or device, without its names. Its id is its offset in the spool. */
struct node {
    uint32_t mode, uid, gid, modified_ns;
    int64_t modified;
    uint64_t device;
    int64_t parent;         /* of a folder */
    struct span contents;   /* or a symbolic link's target */
    struct span attributes; /* for each: a name, a NUL, a 32-bit size and the value */
};

void spool_init(uint64_t size_limit);

/* Counts bytes against the limit, or starts counting anew. */
void spool_charge(uint64_t size);
void spool_check_size(uint64_t size);
void spool_reset_charges(void);

/* Room that reads as zeros until it is written. */
struct span spool_reserve(uint64_t size);
void spool_write(struct span span, uint64_t offset, const void *bytes, size_t size);
struct span spool_add(const void *bytes, size_t size);

/* These two take a span of any file. The second adds a NUL, and its result is to be freed. */
void spool_read(struct span span, uint64_t offset, void *bytes, size_t size);
char *spool_load(struct span span);

int64_t spool_add_node(const struct node *node);
void spool_replace_node(int64_t id, const struct node *node);
struct node spool_node(int64_t id);

bool spool_is_zero(const void *bytes, size_t size);
