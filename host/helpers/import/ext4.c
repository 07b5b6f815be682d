/* Writes a tree as a new ext4 file system, laid out like the default image. */
#include "host/helpers/import/ext4.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/helpers/import/inode.h"
#include "host/helpers/report.h"

#define BLOCK SPOOL_BLOCK_SIZE
#define BLOCKS_PER_MIB ((1 << 20) / BLOCK)
#define BLOCKS_PER_GROUP (8ULL * BLOCK)
#define BLOCKS_PER_INODE 4 /* a group that growth adds has as many inodes as the first */
#define SPARE_BLOCKS (8ULL * BLOCKS_PER_MIB)
#define LOG_GROUPS_PER_FLEX 4

static uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static uint64_t larger(uint64_t one, uint64_t other)
{
    return one > other ? one : other;
}

/* A clone's disk never outlives a crash, so an image needs no journal. */
static ext2_filsys create(const char *path, uint64_t blocks, uint64_t inodes)
{
    struct ext2_super_block wanted = {
        .s_inodes_count =
            (uint32_t)larger(inodes, round_up(blocks, BLOCKS_PER_GROUP) / BLOCKS_PER_INODE),
        .s_blocks_count = (uint32_t)blocks,
        .s_log_block_size = 2,
        .s_rev_level = EXT2_DYNAMIC_REV,
        .s_inode_size = INODE_SIZE,
        .s_desc_size = EXT2_MIN_DESC_SIZE_64BIT,
        .s_log_groups_per_flex = LOG_GROUPS_PER_FLEX,
        .s_feature_compat = EXT2_FEATURE_COMPAT_EXT_ATTR | EXT2_FEATURE_COMPAT_DIR_INDEX,
        .s_feature_incompat = EXT2_FEATURE_INCOMPAT_FILETYPE | EXT3_FEATURE_INCOMPAT_EXTENTS |
                              EXT4_FEATURE_INCOMPAT_64BIT | EXT4_FEATURE_INCOMPAT_FLEX_BG,
        .s_feature_ro_compat =
            EXT2_FEATURE_RO_COMPAT_SPARSE_SUPER | EXT2_FEATURE_RO_COMPAT_LARGE_FILE |
            EXT4_FEATURE_RO_COMPAT_HUGE_FILE | EXT4_FEATURE_RO_COMPAT_DIR_NLINK |
            EXT4_FEATURE_RO_COMPAT_EXTRA_ISIZE | EXT4_FEATURE_RO_COMPAT_METADATA_CSUM,
    };
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    report_unless(fd >= 0 && ftruncate(fd, (off_t)(blocks * BLOCK)) == 0 && close(fd) == 0,
                  "create the disk");

    ext2_filsys system;
    initialize_ext2_error_table();
    inode_check(ext2fs_initialize(path, EXT2_FLAG_64BITS, &wanted, unix_io_manager, &system));
    struct ext2_super_block *super = system->super;
    report_unless(getentropy(super->s_uuid, sizeof(super->s_uuid)) == 0 &&
                      getentropy(super->s_hash_seed, sizeof(super->s_hash_seed)) == 0,
                  "get random bytes");
    super->s_def_hash_version = EXT2_HASH_HALF_MD4;
    super->s_checksum_type = EXT2_CRC32C_CHKSUM;
    super->s_max_mnt_count = -1;
    ext2fs_init_csum_seed(system);
    inode_check(ext2fs_allocate_tables(system));
    for (dgrp_t group = 0; group < system->group_desc_count; group++) /* the file is new */
        ext2fs_bg_flags_set(system, group, EXT2_BG_INODE_ZEROED);
    for (ext2_ino_t reserved = 1; reserved < EXT2_GOOD_OLD_FIRST_INO; reserved++)
        if (reserved != EXT2_ROOT_INO)
            ext2fs_inode_alloc_stats2(system, reserved, 1, 0);
    return system;
}

static void add_journal(ext2_filsys system)
{
    struct ext2fs_journal_params sizes;
    inode_check(ext2fs_get_journal_params(&sizes, system));
    inode_check(ext2fs_add_journal_inode3(system, &sizes, ~0ULL,
                                          EXT2_MKJOURNAL_LAZYINIT | EXT2_MKJOURNAL_NO_MNT_CHECK));
}

void ext4_write(const struct tree *tree, const char *path, uint64_t volume_size)
{
    /* e2fsck wants it. But a volume must look empty to initdb and to git clone. */
    struct node found;
    if (volume_size == 0 && !tree_find(tree, "lost+found", &found))
        tree_add(tree, "lost+found", (struct node){S_IFDIR | 0700});

    uint32_t count = catalog_settle(tree->root);
    uint64_t used = 0, inodes = count + count / 4ULL + EXT2_GOOD_OLD_FIRST_INO;
    for (uint32_t number = 1; number <= count; number++) {
        struct catalog_entry entry = catalog_by_number(number);
        used += inode_count_blocks(&entry);
    }
    /* A quarter more, for the file system's own tables and for room to work in. */
    uint64_t blocks =
        round_up(larger(used + used / 4, 2 * inodes) + inodes * INODE_SIZE / BLOCK + SPARE_BLOCKS,
                 BLOCKS_PER_MIB);
    if (volume_size > 0 && volume_size < blocks * BLOCK)
        report_failure(JIFFY_ERROR_INVALID, "it needs a volume of %lluM; raise --size",
                       (unsigned long long)blocks / BLOCKS_PER_MIB);
    if (blocks > UINT32_MAX)
        report_failure(JIFFY_ERROR_LIMIT, "it is too large for a disk");

    report_step(used * BLOCK, "writing the file system");
    ext2_filsys system = create(path, volume_size ? volume_size / BLOCK : blocks, inodes);
    if (volume_size > 0)
        add_journal(system);
    for (uint32_t number = 1; number <= count; number++) {
        struct catalog_entry entry = catalog_by_number(number);
        inode_write(system, &entry);
    }
    inode_check(ext2fs_set_gdt_csum(system));
    inode_check(ext2fs_close2(system, EXT2_FLAG_FLUSH_NO_SYNC));
}
