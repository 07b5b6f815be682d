/* Follows a jailed helper that does one job, as in common/wire/job.h. */
#pragma once

#include "common/wire/job.h"
#include "host/library/jail/jailed.h"

/* Starts it, and waits until it is in its jail. Even if this fails, end with spawner_release. */
bool job_start(struct jailed *helper, const struct jailed_plan *plan, jiffy_error *error);

/* Takes its next message, which may be JOB_FAILED. Fails if there is none by the deadline. */
bool job_hear(struct jailed *helper, struct job_message *message, uint64_t deadline,
              jiffy_error *error);
