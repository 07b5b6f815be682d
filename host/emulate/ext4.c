/* Makes an empty ext4 file system with libext2fs, so that the host needs no mke2fs. */
#include "host/emulate/ext4.h"

#include <errno.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include <ext2fs/ext2fs.h>

#include "common/error.h"
#include "common/io.h"

#define LOG_KIB_PER_BLOCK 2
#define BYTES_PER_BLOCK (1024 << LOG_KIB_PER_BLOCK)
#define BYTES_PER_INODE (64 << 10)
#define INODE_SIZE 256
#define JOURNAL_BLOCKS ((16 << 20) / BYTES_PER_BLOCK)

/* With all tables in one place and one spare superblock, the sparse file stays small. */
#define LOG_GROUPS_PER_FLEX 9
#define SPARE_SUPERBLOCK_GROUP 1

static struct ext2_super_block describe(off_t size)
{
    return (struct ext2_super_block){
        .s_inodes_count = (uint32_t)(size / BYTES_PER_INODE),
        .s_blocks_count = (uint32_t)(size / BYTES_PER_BLOCK),
        .s_log_block_size = LOG_KIB_PER_BLOCK,
        .s_rev_level = EXT2_DYNAMIC_REV,
        .s_inode_size = INODE_SIZE,
        .s_desc_size = EXT2_MIN_DESC_SIZE_64BIT,
        .s_log_groups_per_flex = LOG_GROUPS_PER_FLEX,
        .s_backup_bgs = {SPARE_SUPERBLOCK_GROUP},
        .s_feature_compat = EXT2_FEATURE_COMPAT_EXT_ATTR | EXT2_FEATURE_COMPAT_DIR_INDEX |
                            EXT4_FEATURE_COMPAT_SPARSE_SUPER2,
        .s_feature_incompat = EXT2_FEATURE_INCOMPAT_FILETYPE | EXT3_FEATURE_INCOMPAT_EXTENTS |
                              EXT4_FEATURE_INCOMPAT_64BIT | EXT4_FEATURE_INCOMPAT_FLEX_BG,
        .s_feature_ro_compat =
            EXT2_FEATURE_RO_COMPAT_SPARSE_SUPER | EXT2_FEATURE_RO_COMPAT_LARGE_FILE |
            EXT4_FEATURE_RO_COMPAT_HUGE_FILE | EXT4_FEATURE_RO_COMPAT_DIR_NLINK |
            EXT4_FEATURE_RO_COMPAT_EXTRA_ISIZE | EXT4_FEATURE_RO_COMPAT_METADATA_CSUM,
    };
}

/* Sets what ext2fs_initialize leaves to its caller. */
static errcode_t complete_superblock(ext2_filsys system)
{
    struct ext2_super_block *super = system->super;
    if (getentropy(super->s_uuid, sizeof(super->s_uuid)) < 0 ||
        getentropy(super->s_hash_seed, sizeof(super->s_hash_seed)) < 0)
        return errno;
    super->s_def_hash_version = EXT2_HASH_HALF_MD4;
    super->s_checksum_type = EXT2_CRC32C_CHKSUM;
    super->s_default_mount_opts = EXT2_DEFM_XATTR_USER | EXT2_DEFM_ACL;
    super->s_max_mnt_count = -1;
    ext2fs_init_csum_seed(system);
    return 0;
}

static errcode_t add_tables(ext2_filsys system)
{
    errcode_t status = ext2fs_allocate_tables(system);
    if (status)
        return status;
    /* A hole reads as zeros, so the kernel need not fill the inode tables. */
    for (dgrp_t group = 0; group < system->group_desc_count; group++)
        ext2fs_bg_flags_set(system, group, EXT2_BG_INODE_ZEROED);
    for (ext2_ino_t reserved = 1; reserved < EXT2_GOOD_OLD_FIRST_INO; reserved++)
        if (reserved != EXT2_ROOT_INO)
            ext2fs_inode_alloc_stats2(system, reserved, 1, 0);
    return 0;
}

static errcode_t fill(ext2_filsys system, bool has_journal)
{
    errcode_t status = complete_superblock(system);
    if (!status)
        status = add_tables(system);
    if (!status)
        status = ext2fs_mkdir(system, EXT2_ROOT_INO, EXT2_ROOT_INO, NULL);
    if (!status)
        status = ext2fs_mkdir(system, EXT2_ROOT_INO, 0, "lost+found");
    if (!status && has_journal)
        status = ext2fs_add_journal_inode(system, JOURNAL_BLOCKS,
                                          EXT2_MKJOURNAL_LAZYINIT | EXT2_MKJOURNAL_NO_MNT_CHECK);
    if (!status)
        status = ext2fs_set_gdt_csum(system);
    return status;
}

bool ext4_format(int fd, off_t size, bool has_journal, const char *folder, jiffy_error *error)
{
    if (ftruncate(fd, size) < 0)
        return error_system(error, "cannot make a sparse disk in %s", folder);

    char path[IO_PATH_SIZE];
    io_path(path, fd, "");
    struct ext2_super_block wanted = describe(size);
    ext2_filsys system;
    errcode_t status = ext2fs_initialize(path, EXT2_FLAG_64BITS, &wanted, unix_io_manager, &system);
    if (!status) {
        status = fill(system, has_journal);
        errcode_t closing = ext2fs_close_free(&system);
        status = status ? status : closing;
    }
    if (!status)
        return true;
    initialize_ext2_error_table();
    return error_set(error, JIFFY_ERROR_SYSTEM, "cannot format a disk in %s (%s); free some space",
                     folder, error_message(status));
}
