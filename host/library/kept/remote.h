/* A kept sandbox: every operation is a request to its keeper. */
#pragma once

#include "sdk/include/jiffy.h"

/* Returns a descriptor of the sandbox's folder, or -1. */
int remote_open_folder(const char *name, jiffy_error *error);

/* Works with a keeper of any release. */
bool remote_stop(int folder, const char *name, jiffy_error *error);
