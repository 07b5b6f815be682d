/* Writes a folder as a tar file, with its owners, links and attributes. */
#pragma once

#include "sdk/include/jiffy.h"

/*
 * Leaves out sockets, and does not enter other file systems. It is no failure if the reader leaves,
 * which then has a reason of its own.
 */
bool walk_folder(const char *path, int output, jiffy_error *error);
