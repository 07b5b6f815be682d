/*
 * Builds a sorted list of extents: an older list, with newer pages laid over it.
 * Carries guest-controlled page numbers.
 */
#include "host/library/store/extents.h"

bool extents_append(struct extents *extents, struct snapshot_extent extent)
{
    size_t count = extents_count(extents);
    struct snapshot_extent *last = count > 0 ? &extents_items(extents)[count - 1] : NULL;
    if (last && last->layer == extent.layer && last->flags == extent.flags &&
        last->first + last->count == extent.first &&
        last->position + last->count == extent.position) {
        last->count += extent.count;
        return true;
    }
    return buffer_append(&extents->list, &extent, sizeof(extent));
}

bool extents_replace(struct extents *extents, uint32_t first, uint32_t end)
{
    for (; extents->older_count > 0; extents->older++, extents->older_count--) {
        const struct snapshot_extent *older = extents->older;
        uint32_t older_end = older->first + older->count;
        uint32_t from = older->first > extents->settled ? older->first : extents->settled;
        uint32_t to = older_end < first ? older_end : first;
        struct snapshot_extent kept = {from, to - from, older->position + (from - older->first),
                                       older->layer};
        if (from < to && !extents_append(extents, kept))
            return false;
        if (older_end > first)
            break;
    }
    extents->settled = end;
    return true;
}
