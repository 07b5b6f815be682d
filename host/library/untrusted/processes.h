/* The agent's list of commands: each is an agent_process and its arguments. */
#pragma once

#include "sdk/include/jiffy.h"

/* Returns one allocation, or NULL. */
jiffy_process_info **processes_parse(const char *list, size_t size, jiffy_error *error);
