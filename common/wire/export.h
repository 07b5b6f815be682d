/*
 * A snapshot as one file: a zstd frame that holds an export_header, the manifest, and the pages of
 * each extent in turn.
 *
 * jiffy-unpack reads one in a jail, and is followed as in job.h. Down its stream it sends an
 * export_machine and the records of snapshot/stream.h, and STREAM_END only if all the file is
 * whole.
 */
#pragma once

#include <stdint.h>

#define EXPORT_MAGIC "JIFFYEXP"
#define EXPORT_VERSION 1

struct export_header {
    char magic[8];
    uint32_t version, manifest_size;
};

enum export_file {
    EXPORT_FILE_SOURCE,
    EXPORT_FILE_STREAM,
    EXPORT_FILES
};

struct export_start {
    uint64_t size_limit; /* of its pages */
};

struct export_machine {
    uint64_t created;
    uint32_t memory_pages, disk_pages;
    uint32_t cpu_count, agent_version;
};
