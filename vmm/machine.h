/* Puts the machine together from the files that it was given, and saves it. */
#pragma once

#include <stdbool.h>

#include "common/wire/control.h"

/*
 * Makes the devices, and reads no file. This comes before the jail, which forbids a new io_uring:
 * seccomp cannot see what one does. `files` is indexed by control_file, with -1 for the absent.
 */
void machine_attach(const struct control_start *start, const int *files);

/* In the jail: loads the kernel or the snapshot, and leaves the machine paused. */
void machine_build(const struct control_start *start, const int *files);

/* Brings the figures in report_status up to date. Counting dirty pages slows the guest down. */
void machine_update_status(bool count_dirty);

/* Only while it is paused and drained. Each sets errno if it fails, which harms nothing. */
bool machine_save(int stream);
bool machine_send_working_set(int stream);
