/* A scratch file that holds every entry which has been read. */
#include "host/helpers/import/spool.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/io.h"
#include "host/helpers/report.h"

static int spool;
static uint64_t end, limit, charged;

void spool_init(uint64_t size_limit)
{
    spool = open("spool", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    report_unless(spool >= 0 && unlink("spool") == 0, "create a scratch file");
    end = charged = 0;
    limit = size_limit < INT64_MAX / 4 ? size_limit : INT64_MAX / 4; /* so that no sum wraps */
}

void spool_check_size(uint64_t size)
{
    if (size > limit)
        report_failure(JIFFY_ERROR_LIMIT,
                       "it unpacks to more than the limit of %llu MiB; raise an image's "
                       "--limit-size, or a volume's --size",
                       (unsigned long long)limit >> 20);
}

void spool_charge(uint64_t size)
{
    spool_check_size(size);
    spool_check_size(charged += size);
}

void spool_reset_charges(void)
{
    charged = 0;
}

struct span spool_reserve(uint64_t size)
{
    spool_charge(size);
    end += size;
    return (struct span){spool, end - size, size};
}

bool spool_is_zero(const void *bytes, size_t size)
{
    const char *first = bytes;
    return size == 0 || (*first == 0 && memcmp(first, first + 1, size - 1) == 0);
}

void spool_write(struct span span, uint64_t offset, const void *bytes, size_t size)
{
    if (offset > span.size || size > span.size - offset)
        report_failure(JIFFY_ERROR_DAMAGED, "a file in it is longer than its header says");
    report_unless(spool_is_zero(bytes, size) ||
                      io_write_at(spool, bytes, size, span.offset + offset),
                  "write a scratch file");
}

struct span spool_add(const void *bytes, size_t size)
{
    struct span span = spool_reserve(size);
    spool_write(span, 0, bytes, size);
    return span;
}

void spool_read(struct span span, uint64_t offset, void *bytes, size_t size)
{
    report_unless(io_read_at(span.fd, bytes, size, span.offset + offset), "read the image");
}

char *spool_load(struct span span)
{
    char *bytes = report_need(calloc(1, span.size + 1));
    spool_read(span, 0, bytes, span.size);
    return bytes;
}

/* It follows its contents, so the file reaches past any zeros that they end with. */
int64_t spool_add_node(const struct node *node)
{
    spool_charge(SPOOL_BLOCK_SIZE - sizeof(*node));
    return (int64_t)spool_add(node, sizeof(*node)).offset;
}

void spool_replace_node(int64_t id, const struct node *node)
{
    report_unless(io_write_at(spool, node, sizeof(*node), (uint64_t)id) &&
                      ftruncate(spool, (off_t)end) == 0,
                  "write a scratch file");
}

struct node spool_node(int64_t id)
{
    struct node node;
    spool_read((struct span){spool}, (uint64_t)id, &node, sizeof(node));
    return node;
}
