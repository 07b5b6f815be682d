/* Takes a stream of pages into a draft, or into bitmaps. */
#include "host/library/store/intake.h"

#include <stdlib.h>
#include <sys/param.h>

#include "common/bitmap.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/library/system/cancel.h"

#define BATCH_PAGES 64

bool intake_receive(struct intake *intake, int stream, void *bytes, size_t size, jiffy_error *error)
{
    intake->received += size;
    uint64_t began = clock_now(), allowed_us = intake->patience_ms * 1000 + intake->received;
    uint64_t deadline = intake->patience_ms ? began + allowed_us - intake->waited_us : CLOCK_NEVER;
    if (!cancel_await(stream, deadline, error))
        return false;
    intake->is_broken = !io_receive(stream, bytes, size, deadline);
    intake->waited_us += clock_now() - began;
    return !intake->is_broken;
}

static bool take_pages(struct intake *intake, int stream, const struct stream_record *record,
                       jiffy_error *error)
{
    enum snapshot_space space = record->kind == STREAM_MEMORY ? SNAPSHOT_MEMORY : SNAPSHOT_DISK;
    uint8_t *batch = malloc((size_t)MIN(record->count, BATCH_PAGES) * SNAPSHOT_PAGE_SIZE);
    bool is_taken = batch || error_memory(error);
    for (uint32_t done = 0, count; is_taken && done < record->count; done += count) {
        count = MIN(record->count - done, BATCH_PAGES);
        is_taken =
            intake_receive(intake, stream, batch, (size_t)count * SNAPSHOT_PAGE_SIZE, error) &&
            draft_add_pages(intake->draft, space, record->first + done, count, batch, error);
    }
    free(batch);
    return is_taken;
}

static bool take_bytes(struct intake *intake, int stream, struct buffer *buffer, uint32_t size,
                       jiffy_error *error)
{
    char *room = buffer_reserve(buffer, size);
    if (!room)
        return error_memory(error);
    buffer->end += size;
    return intake_receive(intake, stream, room, size, error);
}

static bool take_record(struct intake *intake, int stream, const struct stream_record *record,
                        jiffy_error *error)
{
    if (intake->bitmaps[record->kind])
        bitmap_fill(intake->bitmaps[record->kind], record->first, intake->records.end, true);
    switch (record->kind) {
    case STREAM_MEMORY:
    case STREAM_DISK:
        return take_pages(intake, stream, record, error);
    case STREAM_STATE:
        return take_bytes(intake, stream, &intake->draft->state, record->count, error);
    case STREAM_NOTES:
        return take_bytes(intake, stream, intake->notes, record->count, error);
    default:
        return true;
    }
}

bool intake_records(struct intake *intake, int stream, jiffy_error *error)
{
    struct stream_record record;
    while (intake_receive(intake, stream, &record, sizeof(record), error)) {
        if (record.kind == STREAM_END)
            return true;
        intake->is_broken = !records_admit(&intake->records, &record);
        if (intake->is_broken || !take_record(intake, stream, &record, error))
            return false;
    }
    return false;
}
