/* Takes what a monitor streams out. Reads guest-controlled records, if it has been taken over. */
#include "host/library/vm/capture.h"

#include <stdlib.h>

#include "common/bitmap.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "snapshot/stream.h"

#define BATCH_PAGES 64

struct capture {
    /* What each kind may cover, and 0 for kinds that have no place in this stream. */
    uint32_t limits[STREAM_END];
    struct draft *draft;
    uint64_t *bitmaps[STREAM_END];
    uint8_t *batch;
    uint64_t received, waited_us;
};

static bool broke_off(jiffy_error *error)
{
    return error_set(error, JIFFY_ERROR_MONITOR,
                     "the monitor broke off a save, or garbled it; discard this sandbox");
}

/* Each byte buys the monitor one microsecond of our time, so it cannot hold us by trickling. */
static bool receive(struct capture *capture, int stream, void *bytes, size_t size)
{
    capture->received += size;
    uint64_t began = clock_now(), allowed_us = MONITOR_PATIENCE_MS * 1000ULL + capture->received;
    bool whole = io_receive(stream, bytes, size, began + allowed_us - capture->waited_us);
    capture->waited_us += clock_now() - began;
    return whole;
}

static bool take_pages(struct capture *capture, int stream, const struct stream_record *record,
                       jiffy_error *error)
{
    enum snapshot_space space = record->kind == STREAM_MEMORY ? SNAPSHOT_MEMORY : SNAPSHOT_DISK;
    for (uint32_t done = 0, count; done < record->count; done += count) {
        count = record->count - done < BATCH_PAGES ? record->count - done : BATCH_PAGES;
        if (!receive(capture, stream, capture->batch, (size_t)count * SNAPSHOT_PAGE_SIZE))
            return broke_off(error);
        if (!draft_add_pages(capture->draft, space, record->first + done, count, capture->batch,
                             error))
            return false;
    }
    return true;
}

static bool take_state(struct capture *capture, int stream, uint32_t size, jiffy_error *error)
{
    struct buffer *state = &capture->draft->state;
    char *room = buffer_reserve(state, size);
    if (!room)
        return error_memory(error);
    state->end += size;
    return receive(capture, stream, room, size) || broke_off(error);
}

/* Records only move forward within their limits, which bounds the time and the space. */
static bool take_records(void *context, int stream, jiffy_error *error)
{
    struct capture *capture = context;
    uint64_t kind = STREAM_MEMORY, end = 0;
    struct stream_record record;
    while (receive(capture, stream, &record, sizeof(record))) {
        if (record.kind == STREAM_END)
            return true;
        if (record.kind > STREAM_END || record.kind < kind || record.count == 0 ||
            (record.kind == kind && record.first < end))
            break;
        kind = record.kind;
        end = (uint64_t)record.first + record.count;
        if (end > capture->limits[kind])
            break;

        if (capture->bitmaps[kind])
            bitmap_fill(capture->bitmaps[kind], record.first, end, true);
        if ((kind <= STREAM_DISK && !take_pages(capture, stream, &record, error)) ||
            (kind == STREAM_STATE && !take_state(capture, stream, record.count, error)))
            return false;
    }
    return broke_off(error);
}

bool capture_changes(struct monitor *monitor, struct draft *draft, jiffy_error *error)
{
    struct capture capture = {
        .limits = {[STREAM_MEMORY] = draft->header.page_count[SNAPSHOT_MEMORY],
                   [STREAM_DISK] = draft->header.page_count[SNAPSHOT_DISK],
                   [STREAM_STATE] = SNAPSHOT_STATE_MAX},
        .draft = draft,
        .batch = malloc((size_t)BATCH_PAGES * SNAPSHOT_PAGE_SIZE),
    };
    bool captured = (capture.batch || error_memory(error)) &&
                    monitor_stream(monitor, CONTROL_SAVE, take_records, &capture, error) &&
                    (buffer_size(&draft->state) > 0 || broke_off(error)) &&
                    draft_seal_layer(draft, error);
    free(capture.batch);
    return captured;
}

bool capture_working_set(struct monitor *monitor, uint32_t page_count, uint64_t *touched,
                         uint64_t *written, jiffy_error *error)
{
    struct capture capture = {
        .limits = {[STREAM_TOUCHED] = page_count, [STREAM_WRITTEN] = page_count},
        .bitmaps = {[STREAM_TOUCHED] = touched, [STREAM_WRITTEN] = written},
    };
    return monitor_stream(monitor, CONTROL_WORKING_SET, take_records, &capture, error);
}
