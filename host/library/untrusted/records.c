/* The records of a stream of pages. */
#include "host/library/untrusted/records.h"

#include "common/wire/control.h"
#include "snapshot/format.h"

bool records_admit_machine(const struct export_machine *machine)
{
    return machine->memory_pages <= CONTROL_MEMORY_MAX / SNAPSHOT_PAGE_SIZE &&
           machine->disk_pages <= SNAPSHOT_PAGES_MAX;
}

bool records_admit(struct records *records, const struct stream_record *next)
{
    if (next->kind >= STREAM_END || next->kind < records->kind || next->count == 0)
        return false;
    if (next->kind == records->kind && next->first < records->end)
        return false;
    uint64_t end = (uint64_t)next->first + next->count;
    uint64_t pages = next->kind <= STREAM_DISK ? next->count : 0;
    if (end > records->limits[next->kind] || pages > records->pages_left)
        return false;
    records->kind = next->kind;
    records->end = end;
    records->pages_left -= pages;
    return true;
}
