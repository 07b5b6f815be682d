/* Serves a snapshot's pages through userfaultfd. The guest chooses which, and how often. */
#include "snapshot/pager.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/*
 * A served page is the clone's own memory, so stray touches get single pages. An idle Linux, for
 * one, reads two pages in each window of its page descriptors. A window is served whole from its
 * third fault, or from its first if its neighbour was.
 */
#define FAULTS_FOR_BATCH 3

bool pager_open(struct pager *pager, int device)
{
    struct uffdio_api api = {.api = UFFD_API};
    pager->faults =
        calloc(pager->snapshot->header->page_count[SNAPSHOT_MEMORY] / PAGER_BATCH + 3, 1);
    pager->fd = ioctl(device, USERFAULTFD_IOC_NEW, O_CLOEXEC);
    return pager->faults && pager->fd >= 0 && ioctl(pager->fd, UFFDIO_API, &api) == 0;
}

static struct uffdio_range range_of(const struct pager *pager, uint64_t first, uint64_t end)
{
    return (struct uffdio_range){(uintptr_t)pager->memory + first * SNAPSHOT_PAGE_SIZE,
                                 (end - first) * SNAPSHOT_PAGE_SIZE};
}

bool pager_register(struct pager *pager, uint64_t first, uint64_t end)
{
    struct uffdio_register request = {range_of(pager, first, end), UFFDIO_REGISTER_MODE_MISSING};
    return ioctl(pager->fd, UFFDIO_REGISTER, &request) == 0;
}

/* Installs the batch and wakes who waits for it. Pages that are there already are left alone. */
static bool install(struct pager *pager, uint64_t first, uint64_t end, bool counted)
{
    for (uint64_t page = first; page < end;) {
        struct uffdio_range range = range_of(pager, page, end);
        struct uffdio_copy request = {
            .dst = range.start,
            .src = (uintptr_t)pager->batch + (page - first) * SNAPSHOT_PAGE_SIZE,
            .len = range.len,
        };
        /* Counted in advance, since whoever is woken may ask for the figures at once. */
        if (counted)
            pager->pages_served += end - page;
        int error_number = ioctl(pager->fd, UFFDIO_COPY, &request) < 0 ? errno : 0;
        if (request.copy > 0) /* EAGAIN stands for a copy that got only so far */
            page += (uint64_t)request.copy / SNAPSHOT_PAGE_SIZE;
        if (counted)
            pager->pages_served -= end - page;

        if (error_number == EEXIST)
            page++;
        else if (error_number != 0 && error_number != EAGAIN)
            return false;
    }
    return true;
}

static bool deserves_batch(struct pager *pager, uint64_t page)
{
    uint8_t *faults = &pager->faults[page / PAGER_BATCH + 1];
    if (faults[-1] == FAULTS_FOR_BATCH || faults[1] == FAULTS_FOR_BATCH)
        *faults = FAULTS_FOR_BATCH;
    else if (*faults < FAULTS_FOR_BATCH)
        ++*faults;
    return *faults == FAULTS_FOR_BATCH;
}

static bool serve(struct pager *pager, uint64_t page, const char **problem)
{
    const struct snapshot_extent *extent = snapshot_find(pager->snapshot, SNAPSHOT_MEMORY, page);
    uint64_t first = page, end = page + 1;
    if (pager->touched)
        pager->touched[page / 64] |= 1ULL << (page % 64);
    if (!extent || extent->first > page) {
        memset(pager->batch, 0, SNAPSHOT_PAGE_SIZE);
        return install(pager, first, end, false);
    }

    if (!pager->touched && deserves_batch(pager, page)) {
        first = page - page % PAGER_BATCH;
        end = first + PAGER_BATCH;
        first = first > extent->first ? first : extent->first;
        end = end < extent->first + extent->count ? end : extent->first + extent->count;
    }
    *problem = snapshot_read_pages(pager->snapshot, extent->layer,
                                   extent->position + (first - extent->first),
                                   (unsigned)(end - first), pager->batch);
    return !*problem && install(pager, first, end, true);
}

const char *pager_run(struct pager *pager)
{
    const char *problem = NULL;
    for (;;) {
        struct uffd_msg message;
        if (read(pager->fd, &message, sizeof(message)) != sizeof(message)) {
            if (errno == EINTR)
                continue;
            return NULL;
        }
        /* No other kind of event was asked for. */
        uint64_t offset = message.arg.pagefault.address - (uintptr_t)pager->memory;
        if (!serve(pager, offset / SNAPSHOT_PAGE_SIZE, &problem))
            return problem;
    }
}
