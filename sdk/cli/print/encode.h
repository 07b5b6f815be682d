/* Shows what a guest has written, on a terminal or in JSON. */
#pragma once

#include <jansson.h>

/* A guest's log. For a terminal, its control characters are escaped. */
void encode_log(const char *bytes, size_t size);

/* With U+FFFD for what is not UTF-8. */
json_t *encode_text(const char *bytes, size_t size);

/* Adds bytes as text under `name` and, if they are not UTF-8, exactly under NAME_base64. */
void encode_json(json_t *object, const char *name, const char *bytes, size_t size);
