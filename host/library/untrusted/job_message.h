/* What a helper that does one job tells its caller. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/wire/job.h"

/* Whether it is one. If so, its text now ends with a NUL, and its code is one that it may give. */
bool job_message_check(struct job_message *message, size_t size);

/* Whether a JOB_OPEN names a file that an OCI layout or docker save's output may have. */
bool job_message_names_part(const struct job_message *message);
