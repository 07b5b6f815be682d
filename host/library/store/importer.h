/* Has an image or a volume made from its source, as in common/wire/import.h. */
#pragma once

#include "common/wire/import.h"
#include "host/library/store/store.h"

/* Leaves its files in the stage. `volume_size` is 0 for an image. */
bool importer_run(const struct store_stage *stage, const char *source, uint64_t volume_size,
                  const jiffy_import_options *options, jiffy_error *error);
