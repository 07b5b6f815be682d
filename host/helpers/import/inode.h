/* Writes one node of a settled catalog into an ext4 file system. */
#pragma once

#include <sys/types.h>

#include <ext2fs/ext2fs.h>

#include "host/helpers/import/catalog.h"
#include "host/helpers/import/spool.h"

#define INODE_SIZE 256

/* No fewer than inode_write takes. */
uint64_t inode_count_blocks(const struct catalog_entry *entry);
void inode_write(ext2_filsys system, const struct catalog_entry *entry);

/* For any call of libext2fs. */
void inode_check(errcode_t status);
