/* Folders that the guest has renamed in an overlay. Their files are still the host's. */
#pragma once

#include <stdbool.h>

/* For a folder in the overlay's upper one. */
bool renames_has_moved(int upper);

/*
 * Gives the guest a copy of its own of all such files, before the host removes their old names.
 * Takes the overlay's top, as the guest sees it and in the upper folder.
 */
bool renames_secure(int guest, int upper);
