/* What a helper tells its caller. Any failure ends the process, and the caller cleans up. */
#pragma once

#include <stdbool.h>

#include "common/wire/files/tree.h"
#include "common/wire/job.h"
#include "sdk/include/jiffy.h"

void report_send(const struct job_message *message);

__attribute__((format(printf, 2, 3))) _Noreturn void report_failure(jiffy_code code,
                                                                    const char *format, ...);

/* Fails with errno's meaning unless `succeeded`. `action` completes "cannot". */
void report_unless(bool succeeded, const char *action);
void *report_need(void *allocated);

/* Announces a step of `total` units, and then says now and then how far it has got. */
__attribute__((format(printf, 2, 3))) void report_step(uint64_t total, const char *format, ...);
void report_progress(uint64_t done);

_Noreturn void report_success(void);

/* Succeeds if the tree `is_complete` and no entry of it has failed. */
_Noreturn void report_tree(const struct tree_stream *stream, bool is_complete);
