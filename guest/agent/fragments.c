/* Takes up the scattered pieces of the guest's free memory. */
#include "guest/agent/fragments.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define PAGE_SIZE 4096
#define CHUNK_ORDER 9
#define PAGES_MAX 4096 /* with more, memory is too scattered to gain from this */

/* Each line names a zone, and then counts its free blocks of 1, 2, 4 and so on pages. */
static size_t count_free_pieces(const char *line)
{
    int start = 0;
    size_t pages = 0;
    sscanf(line, "Node %*s zone %*s%n", &start);
    char *rest = (char *)line + start;
    for (unsigned order = 0; start > 0 && order < CHUNK_ORDER; order++)
        pages += strtoul(rest, &rest, 10) << order;
    return pages;
}

/* The free pages that each processor keeps at hand. */
static size_t count_pages_at_hand(const char *line)
{
    line += strspn(line, " ");
    return strncmp(line, "count:", strlen("count:")) == 0 ? strtoul(strchr(line, ':') + 1, NULL, 10)
                                                          : 0;
}

static size_t add_up(const char *path, size_t (*count)(const char *line))
{
    char line[256];
    size_t pages = 0;
    FILE *file = fopen(path, "re");
    while (file && fgets(line, sizeof(line), file))
        pages += count(line);
    if (file)
        fclose(file);
    return pages;
}

/* Linux hands out the smallest pieces first, so asking for as many pages gets all of them. */
void fragments_plug(void)
{
    size_t pages = add_up("/proc/buddyinfo", count_free_pieces) +
                   add_up("/proc/zoneinfo", count_pages_at_hand);
    size_t size = pages <= PAGES_MAX ? pages * PAGE_SIZE : 0;
    void *plug =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (plug == MAP_FAILED)
        return;
    madvise(plug, size, MADV_DONTFORK);
    madvise(plug, size, MADV_FREE);
}
