/*
 * What a helper that does one job tells its caller, after its verdict: jiffy-import, jiffy-unpack,
 * jiffy-receive and jiffy-tar. It reads a stranger's bytes meanwhile, so the caller trusts none of
 * this.
 */
#pragma once

#include <stdint.h>

enum job_kind {
    JOB_STEP,   /* the text tells of its progress */
    JOB_DONE,   /* its last word */
    JOB_FAILED, /* likewise, with a jiffy_code and a text */
    JOB_OPEN,   /* these two are the importer's: see import.h */
    JOB_WALK,
    JOB_KINDS
};

struct job_message {
    uint32_t kind;
    uint32_t code;
    int32_t error_number;
    char text[700];
};
