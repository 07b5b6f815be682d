/* The lines of a network's log, as copied out of the gateway's ring. */
#include "host/library/untrusted/journal.h"

#include <string.h>

#include "common/wire/network.h"

size_t journal_count_spoilt(const char *lines, size_t size, uint64_t added)
{
    uint64_t reach = added + NET_LINE_MAX + size;
    if (reach <= NET_JOURNAL_SIZE)
        return 0;
    uint64_t overwritten = reach - NET_JOURNAL_SIZE;
    const char *line_end =
        overwritten < size ? memchr(lines + overwritten, '\n', size - overwritten) : NULL;
    return line_end ? (size_t)(line_end + 1 - lines) : size;
}
