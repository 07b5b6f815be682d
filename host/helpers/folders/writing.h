/* The operations on a file's contents and attributes. */
#pragma once

#include "host/helpers/folders/call.h"

/* Never set-id. */
#define WRITING_MODES (ACCESSPERMS | S_ISVTX)

call_function writing_open, writing_close, writing_write, writing_change, writing_sync;
