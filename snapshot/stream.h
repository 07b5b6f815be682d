/*
 * How a monitor hands out what changed, and jiffy-unpack an export. Neither can write to a stored
 * file, so each sends records down a socket, and libjiffy checks, checksums and stores them. Kinds
 * come in the order below, and within a kind pages ascend.
 */
#pragma once

#include <stdint.h>

enum stream_kind {
    STREAM_MEMORY,  /* followed by `count` pages */
    STREAM_DISK,    /* followed by `count` pages */
    STREAM_STATE,   /* followed by `count` bytes */
    STREAM_TOUCHED, /* pages that the guest has read or written */
    STREAM_WRITTEN, /* pages that it has written */
    STREAM_NOTES,   /* followed by `count` bytes; only from an export */
    STREAM_END,
};

struct stream_record {
    uint32_t kind, first, count;
};
