/* A volume and its place, as a user types them or an imported checkpoint notes them. */
#pragma once

#include "common/wire/mount.h"

/* NAME:/PATH, perhaps with :ro or :rw. The name is left for the store to check. */
bool mount_text_parse(const char *text, struct mount *mount);

/* The same after a stamp. It is read-only, whatever the note asks for. */
bool mount_text_parse_note(const char *note, struct mount *mount);

/* SLOT:NUMBER:/PATH, as both notes of a shared folder are. Returns the path, or NULL. */
const char *mount_text_parse_share(const char *note, unsigned *slot, unsigned *number);
