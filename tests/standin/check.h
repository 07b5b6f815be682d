/* cmocka, with the headers that must come before it, and a check of a jiffy_error. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "sdk/include/jiffy.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

static inline void assert_error(const jiffy_error *error, jiffy_code code, const char *words)
{
    if (error->code != code || !strstr(error->message, words))
        fail_msg("expected %s with '%s', but got %s: %s", jiffy_code_name(code), words,
                 jiffy_code_name(error->code), error->message);
}
