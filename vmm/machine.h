/* Builds the machine from the files that it was given, and streams out what has changed in it. */
#pragma once

#include <stdbool.h>

#include "vmm/control.h"

/* `files` is indexed by control_file, with -1 for those that are absent. It is left paused. */
void machine_build(const struct control_start *start, const int *files);

/* Brings the figures in report_status up to date. Counting dirty pages slows the guest down. */
void machine_update_status(bool count_dirty);

/* Only while it is paused and drained. Each sets errno if it fails, which harms nothing. */
bool machine_save(int stream);
bool machine_send_working_set(int stream);

/* Between a save and the next resume. The next save then holds only what changes from here on. */
void machine_forget_changes(void);
