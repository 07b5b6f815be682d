/* Makes bytes from users and guests safe to show. */
#pragma once

#include <stddef.h>

/* The length of the UTF-8 character at the start of `size` bytes, or 0 if there is none. */
size_t text_character(const char *bytes, size_t size);

/* Writes one NUL-terminated line, with control characters and invalid UTF-8 as \xNN. */
void text_escape(char *line, size_t capacity, const char *bytes, size_t size);
