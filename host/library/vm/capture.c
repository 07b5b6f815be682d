/* Takes what a monitor streams out. */
#include "host/library/vm/capture.h"

#include "common/error.h"
#include "host/library/store/intake.h"

static bool broke_off(jiffy_error *error)
{
    return error_set(error, JIFFY_ERROR_MONITOR,
                     "the monitor broke off a save, or garbled it; discard this sandbox");
}

static bool take_stream(void *context, int stream, jiffy_error *error)
{
    struct intake *intake = context;
    intake->patience_ms = MONITOR_PATIENCE_MS;
    return intake_records(intake, stream, error) || (intake->is_broken && broke_off(error));
}

bool capture_changes(struct monitor *monitor, struct draft *draft, jiffy_error *error)
{
    struct intake intake = {
        .records.limits = {[STREAM_MEMORY] = draft->header.page_count[SNAPSHOT_MEMORY],
                           [STREAM_DISK] = draft->header.page_count[SNAPSHOT_DISK],
                           [STREAM_STATE] = SNAPSHOT_STATE_MAX},
        .records.pages_left = UINT64_MAX,
        .draft = draft,
    };
    return monitor_stream(monitor, CONTROL_SAVE, take_stream, &intake, error) &&
           (buffer_size(&draft->state) > 0 || broke_off(error)) && draft_seal_layer(draft, error);
}

bool capture_working_set(struct monitor *monitor, uint32_t page_count, uint64_t *touched,
                         uint64_t *written, jiffy_error *error)
{
    struct intake intake = {
        .records.limits = {[STREAM_TOUCHED] = page_count, [STREAM_WRITTEN] = page_count},
        .bitmaps = {[STREAM_TOUCHED] = touched, [STREAM_WRITTEN] = written},
    };
    return monitor_stream(monitor, CONTROL_WORKING_SET, take_stream, &intake, error);
}
