/* The records of a stream of pages, as in snapshot/stream.h. */
#pragma once

#include <stdbool.h>

#include "common/wire/export.h"
#include "snapshot/stream.h"

/* Set the first two fields, and leave the rest zero. */
struct records {
    uint32_t limits[STREAM_END]; /* what each kind may cover; 0 if it has no place in this stream */
    uint64_t pages_left;         /* of memory and disk together */
    uint32_t kind;
    uint64_t end;
};

/* Whether an export's machine is one that there can be. */
bool records_admit_machine(const struct export_machine *machine);

/* Records only move forward within their limits, which bounds the time and the space. */
bool records_admit(struct records *records, const struct stream_record *next);
