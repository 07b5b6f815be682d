/* Chooses one container image of a bundle, and lays its layers over each other. */
#pragma once

#include "common/buffer.h"
#include "host/helpers/import/bundle.h"

bool container_is_in(const struct bundle *bundle);

/* `tag` may be NULL if there is only one. Adds the image's settings to `notes`. */
struct tree container_unpack(const struct bundle *bundle, const char *tag, struct buffer *notes);
