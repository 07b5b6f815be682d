/* Adds what libarchive reads to a tree. */
#pragma once

#include <archive.h>

#include "host/helpers/import/tree.h"

/* Adds the archive's next entry. False at its end. `part` names it in messages. */
bool entries_add_next(const struct tree *tree, struct archive *archive, const char *part);

/* Does not enter other file systems. */
void entries_add_folder(const struct tree *tree, const char *path);

_Noreturn void entries_refuse(struct archive *archive, const char *part);
