/* The operations that make, move and remove names. */
#pragma once

#include "host/helpers/folders/call.h"

call_function naming_make, naming_symlink, naming_link, naming_rename, naming_remove;
