/* Volumes in the store. docs/formats.md describes their files. */
#pragma once

#include "sdk/include/jiffy.h"

/*
 * Returns a descriptor of its disk, or -1. That holds the lock, for as long as any process has a
 * copy. The stamp is random, and new for each writer.
 */
int volume_open(const char *name, bool is_read_only, const char *waker, uint64_t *size,
                uint64_t *stamp, jiffy_error *error);

/*
 * Keeps an open volume for a sandbox that hibernates, for as long as the file `token` in `folder`
 * exists. Until then it opens as if that sandbox were running, except for that one as the `waker`,
 * whose stamp stays.
 */
bool volume_claim(const char *name, bool is_read_only, const char *sandbox, int folder,
                  const char *token, jiffy_error *error);
