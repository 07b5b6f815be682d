/* Chooses among the images of a bundle. `tag` may be NULL if there is only one. */
#pragma once

#include "host/helpers/import/bundle.h"

/* The manifest for linux/amd64, from an OCI layout's index, which it releases. */
json_t *choice_of_manifest(const struct bundle *bundle, json_t *document, const char *tag);

/* One member of the list in docker save's manifest.json. */
json_t *choice_of_saved(json_t *images, const char *tag);

/* For an object with "os" and "architecture". What it leaves out is taken to fit. */
void choice_check_platform(const json_t *platform);
