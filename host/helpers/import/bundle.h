/* The files of a container image: an OCI layout, or what docker save wrote. */
#pragma once

#include <jansson.h>

#include "host/helpers/import/tree.h"

/* They are in a folder of the host's, or else in an archive that has been unpacked. */
struct bundle {
    bool is_folder;
    struct tree archive;
};

/* Returns a stream of the whole folder as a tar file, for one that holds no container image. */
int bundle_walk_folder(void);

bool bundle_has(const struct bundle *bundle, const char *path);

/* Release a span before opening the next. */
struct span bundle_open(const struct bundle *bundle, const char *path);
void bundle_release(const struct bundle *bundle, struct span span);

/* Checks the size and the digest that the descriptor gives. `part` names it in messages. */
struct span bundle_open_blob(const struct bundle *bundle, json_t *descriptor, const char *part);

/* Releases the span. The first gives NULL for what is not JSON. */
json_t *bundle_try_parse(const struct bundle *bundle, struct span span);
json_t *bundle_parse(const struct bundle *bundle, struct span span, const char *part);

/* A member that is a string, or NULL. */
const char *bundle_text(const json_t *object, const char *name);
