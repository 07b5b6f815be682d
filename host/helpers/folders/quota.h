/* Bounds what a guest adds to the folder. Each name counts 4 KiB, and what it removes is a credit.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

void quota_init(uint64_t limit);
uint64_t quota_room(void);

/* Before a change that may add that much. Sets errno if there is no room. */
bool quota_admits(uint64_t size);

/* After a change, with a negative size for what it has freed. */
void quota_count(int64_t size);

/* What a file takes of the disk. */
int64_t quota_size_of(const struct stat *file);
