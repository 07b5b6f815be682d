/* All the commands that the agent knows, oldest first. */
#pragma once

#include "guest/sessions/job.h"

#define JOBS_COMMANDS_MAX 1024 /* a process in the background counts while it holds its streams */
#define JOBS_OPEN_MAX (JOBS_COMMANDS_MAX + 256) /* the rest are for the agent's own operations */

struct job *jobs_first(void);
void jobs_add(struct job *job);

/* Of those that are not over. */
size_t jobs_count_open(void);

/* A listed one by its process id, or NULL. */
struct job *jobs_find(pid_t pid);

/* Frees those that are over, but for the latest that are listed. */
void jobs_tidy(void);
