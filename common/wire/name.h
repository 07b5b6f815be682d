/* A host name, from a rule or from a guest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define NAME_SIZE 254 /* with its NUL; RFC 1035, section 2.3.4 */

/* Copies a host name in lower case and without a final dot. False if it is not one. */
bool name_take(char name[NAME_SIZE], const char *bytes, size_t size);
