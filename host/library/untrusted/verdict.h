/* What a jailed program says of its start, or of a failure of its own. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/wire/jailed.h"

#define VERDICT_ERROR_NUMBER_MAX 4095

/* Whether a message of this size is a verdict. If so, its action now ends with a NUL. */
bool verdict_check(struct jailed_verdict *verdict, size_t size);
