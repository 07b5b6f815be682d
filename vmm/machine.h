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

/* Brings the figures in report_status up to date. Counting dirty pages takes a while. */
void machine_update_status(bool count_dirty);

/* Only while it is paused and drained. Each sets errno if it fails, which harms nothing. */
bool machine_save(int stream);
bool machine_send_working_set(int stream);

/* Between a save and the next resume. The next save then holds only what changes from here on. */
void machine_forget_changes(void);

/* Only for a clone, paused and drained. Its memory, disk and state become the snapshot's again. */
void machine_reset(void);
