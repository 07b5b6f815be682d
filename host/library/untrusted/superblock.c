/* The start of a file that may hold an ext4 file system. */
#include "host/library/untrusted/superblock.h"

#include <stddef.h>
#include <string.h>

#define TAR_MAGIC "ustar"
#define TAR_MAGIC_OFFSET 257

/* Documentation/filesystems/ext4/super.rst in Linux. */
#define EXT4_SUPERBLOCK_OFFSET 1024
#define EXT4_MAGIC 0xef53
#define EXT4_FEATURE_64BIT 0x80
#define EXT4_LOG_BLOCK_SIZE_MAX 2 /* 4 KiB, the most that an x86-64 kernel mounts */

struct superblock {
    uint32_t inode_count, block_count, unused_1[4], log_block_size, unused_2[7];
    uint16_t magic, state;
    uint32_t unused_3[9], incompatible_features, unused_4[59], block_count_high;
};
_Static_assert(offsetof(struct superblock, magic) == 0x38 &&
                   offsetof(struct superblock, incompatible_features) == 0x60 &&
                   offsetof(struct superblock, block_count_high) == 0x150,
               "the offsets on the disk");

bool superblock_measure(const uint8_t start[SUPERBLOCK_READ_SIZE], uint64_t *size)
{
    struct superblock super;
    memcpy(&super, start + EXT4_SUPERBLOCK_OFFSET, sizeof(super));
    /* Where a tar file has its own mark, ext4 has zeros. */
    if (super.magic != EXT4_MAGIC || super.log_block_size > EXT4_LOG_BLOCK_SIZE_MAX ||
        memcmp(start + TAR_MAGIC_OFFSET, TAR_MAGIC, strlen(TAR_MAGIC)) == 0)
        return false;
    uint64_t blocks = super.block_count;
    if (super.incompatible_features & EXT4_FEATURE_64BIT)
        blocks |= (uint64_t)super.block_count_high << 32;
    if (__builtin_mul_overflow(blocks, 1024u << super.log_block_size, size))
        *size = UINT64_MAX;
    return true;
}
