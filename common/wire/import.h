/*
 * How an image or a volume is made. All three programs come from one build.
 *
 * libjiffy runs: jiffy-source SOURCE FOLDER SIZE_LIMIT VOLUME_SIZE UNSAFE_WITHOUT
 *
 * That has the caller's rights, opens or fetches the source, and parses none of it. Its standard
 * output is a sequenced-packet socket, and each message a jiffy_error: with JIFFY_OK a step of its
 * progress, or with no text its success. It leaves the two files below in FOLDER.
 *
 * It starts jiffy-import in a jail, whose root is a scratch folder, and follows it as in job.h. A
 * source that is a folder stays outside, and the importer asks for what it needs:
 *
 *   JOB_OPEN   one file of an OCI layout, by its path
 *   JOB_WALK   the whole folder, as a tar file
 *
 * The answer to each is one byte, with a descriptor unless there is no such file.
 */
#pragma once

#include <stdint.h>

#define IMPORT_DISK "disk"   /* ext4 */
#define IMPORT_NOTES "notes" /* for an image's manifest; empty if there are none */

#define IMPORT_DEFAULT_SIZE_LIMIT (32ULL << 30)

enum import_source {
    IMPORT_NOTHING, /* for an empty volume */
    IMPORT_ARCHIVE, /* comes as the only descriptor */
    IMPORT_FOLDER,
};

struct import_start {
    uint32_t source;
    uint32_t has_tag;
    uint64_t size_limit;
    uint64_t volume_size; /* 0 for an image */
    char tag[1024];
};
