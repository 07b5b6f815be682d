/* Hands the importer the files of an OCI layout, and no other file of the host's. */
#pragma once

#include "common/wire/job.h"
#include "sdk/include/jiffy.h"

/* Sets `fd` to the file that a JOB_OPEN asks for, or to -1 if there is none. */
bool layout_open(int folder, const struct job_message *request, int *fd, jiffy_error *error);
