/* Takes a stream of pages into a draft, or into bitmaps. */
#pragma once

#include "host/library/store/draft.h"
#include "host/library/untrusted/records.h"

/* Leave at zero what the limits in `records` rule out. */
struct intake {
    struct records records;
    struct draft *draft;           /* for pages, and for the machine's state */
    uint64_t *bitmaps[STREAM_END]; /* optional, for each kind */
    struct buffer *notes;

    /* For waiting, or 0 for no limit. Each byte buys a microsecond more, so none can trickle. */
    uint64_t patience_ms;
    bool is_broken; /* set if it failed because the stream ended early, stalled or was garbled */

    uint64_t received, waited_us;
};

/* Both leave `error` alone if they set `is_broken`. */
bool intake_receive(struct intake *intake, int stream, void *bytes, size_t size,
                    jiffy_error *error);
bool intake_records(struct intake *intake, int stream, jiffy_error *error);
