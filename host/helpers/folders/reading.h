/* The operations that change nothing. */
#pragma once

#include "host/helpers/folders/call.h"

call_function reading_status, reading_list, reading_read, reading_readlink, reading_space;
