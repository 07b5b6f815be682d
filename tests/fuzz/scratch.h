/*
 * A folder to write into, `scratch/inside` in the current one, with bait beside it that must never
 * change. Link with --wrap=symlinkat.
 */
#pragma once

/* The first call makes it. */
void scratch_begin(void);

/* Checks the bait, and that there is no device and no set-id file. Then it empties the folder. */
void scratch_end(void);
