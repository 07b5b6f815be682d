/* Adds what libarchive reads to a tree. */
#pragma once

#include <archive.h>

#include "host/helpers/import/tree.h"

/* Adds the archive's next entry. False at its end. `part` names it in messages. */
bool entries_add_next(const struct tree *tree, struct archive *archive, const char *part);

/* While it is set, the archive's bytes have run out, and nothing but padding may follow. */
extern bool entries_are_past_end;

_Noreturn void entries_refuse(struct archive *archive, const char *part);
