/* Writes inodes, as in Linux's Documentation/filesystems/ext4. */
#include "host/helpers/import/inode.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "host/helpers/report.h"

#define BLOCK SPOOL_BLOCK_SIZE
#define FOLDER_ROOM (BLOCK - sizeof(struct ext2_dir_entry_tail))
#define NANOSECONDS 1000000000
#define EXTENTS_IN_INODE 4

/* A folder's block while it is being filled. */
struct listing {
    ext2_filsys system; /* NULL if the blocks are only counted */
    ext2_ino_t number;
    struct ext2_inode *inode;
    blk64_t block_count;
    unsigned used, last;
    _Alignas(struct ext2_dir_entry) char bytes[BLOCK];
};

void inode_check(errcode_t status)
{
    errno = (int)status;
    report_unless(status == 0 || status >= EXT2_ET_BASE, "write the disk");
    if (status != 0)
        report_failure(JIFFY_ERROR_INVALID, "ext4 cannot hold it: %s", error_message(status));
}

static ext2_ino_t inode_number(uint32_t number)
{
    return number == 1 ? EXT2_ROOT_INO : number - 2 + EXT2_GOOD_OLD_FIRST_INO;
}

static int entry_type(uint32_t mode)
{
    return S_ISREG(mode)    ? EXT2_FT_REG_FILE
           : S_ISDIR(mode)  ? EXT2_FT_DIR
           : S_ISLNK(mode)  ? EXT2_FT_SYMLINK
           : S_ISCHR(mode)  ? EXT2_FT_CHRDEV
           : S_ISBLK(mode)  ? EXT2_FT_BLKDEV
           : S_ISFIFO(mode) ? EXT2_FT_FIFO
                            : EXT2_FT_SOCK;
}

static void end_block(struct listing *listing)
{
    blk64_t place;
    ((struct ext2_dir_entry *)&listing->bytes[listing->last])->rec_len =
        (uint16_t)(FOLDER_ROOM - listing->last);
    if (listing->system) {
        ext2fs_initialize_dirent_tail(listing->system, EXT2_DIRENT_TAIL(listing->bytes, BLOCK));
        inode_check(ext2fs_bmap2(listing->system, listing->number, listing->inode, NULL, BMAP_ALLOC,
                                 listing->block_count, NULL, &place));
        inode_check(
            ext2fs_write_dir_block4(listing->system, place, listing->bytes, 0, listing->number));
    }
    memset(listing->bytes, 0, BLOCK);
    listing->block_count++;
    listing->used = 0;
}

/* ext2fs_link searches the whole folder for each name, which takes minutes for a large one. */
static void add_name(struct listing *listing, const char *name, uint32_t number, uint32_t mode)
{
    unsigned length = (unsigned)strlen(name), size = EXT2_DIR_REC_LEN(length);
    if (listing->used + size > FOLDER_ROOM)
        end_block(listing);
    char *start = &listing->bytes[listing->last = listing->used];
    struct ext2_dir_entry_2 entry = {inode_number(number), (uint16_t)size, (uint8_t)length,
                                     (uint8_t)entry_type(mode)};
    memcpy(mempcpy(start, &entry, EXT2_DIR_ENTRY_HEADER_LEN), name, entry.name_len);
    listing->used += size;
}

/* Returns the number of its links. */
static uint32_t list_folder(struct listing *listing, const struct catalog_entry *folder,
                            int64_t parent)
{
    uint32_t links = 2;
    add_name(listing, ".", folder->number, S_IFDIR);
    add_name(listing, "..", folder->number == 1 ? 1 : catalog_number_of(parent), S_IFDIR);
    for (struct catalog_entry child; catalog_list(folder->node, &child);) {
        uint32_t mode = spool_node(child.node).mode;
        add_name(listing, child.name, child.number, mode);
        links += S_ISDIR(mode);
    }
    end_block(listing);
    return links;
}

uint64_t inode_count_blocks(const struct catalog_entry *entry)
{
    struct node node = spool_node(entry->node);
    struct listing listing = {.block_count = (node.contents.size + BLOCK - 1) / BLOCK};
    if (S_ISDIR(node.mode))
        list_folder(&listing, entry, node.parent);
    return listing.block_count + (listing.block_count > EXTENTS_IN_INODE) +
           (node.attributes.size > 0);
}

/* Blocks of zeros become holes. */
static void write_contents(ext2_filsys system, ext2_ino_t number, struct span contents)
{
    static char bytes[64 * BLOCK];
    static uint64_t written;
    ext2_file_t file;
    inode_check(ext2fs_file_open(system, number, EXT2_FILE_WRITE, &file));
    for (uint64_t offset = 0; offset < contents.size; offset += BLOCK) {
        uint64_t left = contents.size - offset;
        char *block = &bytes[offset % sizeof(bytes)];
        if (block == bytes)
            spool_read(contents, offset, bytes, left < sizeof(bytes) ? left : sizeof(bytes));
        unsigned size = left < BLOCK ? (unsigned)left : BLOCK;
        if (!spool_is_zero(block, size)) {
            inode_check(ext2fs_file_llseek(file, offset, EXT2_SEEK_SET, NULL));
            inode_check(ext2fs_file_write(file, block, size, NULL));
        }
        report_progress(written += BLOCK);
    }
    inode_check(ext2fs_file_close(file));
}

static void write_attributes(ext2_filsys system, ext2_ino_t number, struct span attributes)
{
    struct ext2_xattr_handle *handle;
    char *list = spool_load(attributes);
    inode_check(ext2fs_xattrs_open(system, number, &handle));
    inode_check(ext2fs_xattrs_read(handle));
    for (const char *name = list; name < list + attributes.size;) {
        uint32_t size;
        const char *value = name + strlen(name) + 1 + sizeof(size);
        memcpy(&size, value - sizeof(size), sizeof(size));
        if (ext2fs_xattr_set(handle, name, value, size) != 0)
            report_failure(JIFFY_ERROR_INVALID,
                           "ext4 cannot hold the attribute '%.100s'; a file has room for 4 KiB",
                           name);
        name = value + size;
    }
    inode_check(ext2fs_xattrs_close(&handle));
    free(list);
}

static struct ext2_inode_large describe(const struct node *node, uint32_t link_count)
{
    uint32_t time = (uint32_t)node->modified;
    uint32_t epoch = (uint32_t)(((uint64_t)node->modified - (uint64_t)(int32_t)time) >> 32);
    uint32_t extra =
        (node->modified_ns % NANOSECONDS) << EXT4_EPOCH_BITS | (epoch & EXT4_EPOCH_MASK);
    if (link_count > EXT2_LINK_MAX)
        report_failure(JIFFY_ERROR_INVALID, "a file in it has more than %d names", EXT2_LINK_MAX);
    struct ext2_inode_large inode = {
        .i_mode = (uint16_t)node->mode,
        .i_uid = (uint16_t)node->uid,
        .i_gid = (uint16_t)node->gid,
        .i_size = (uint32_t)node->contents.size,
        .i_size_high = (uint32_t)(node->contents.size >> 32),
        .i_links_count = (uint16_t)link_count,
        .i_extra_isize = sizeof(inode) - EXT2_GOOD_OLD_INODE_SIZE,
    };
    inode.i_atime = inode.i_ctime = inode.i_mtime = time;
    inode.i_atime_extra = inode.i_ctime_extra = inode.i_mtime_extra = extra;
    ext2fs_set_i_uid_high(inode, (uint16_t)(node->uid >> 16));
    ext2fs_set_i_gid_high(inode, (uint16_t)(node->gid >> 16));
    return inode;
}

void inode_write(ext2_filsys system, const struct catalog_entry *entry)
{
    struct node node = spool_node(entry->node);
    ext2_ino_t number = inode_number(entry->number);
    struct ext2_inode_large large = describe(&node, entry->link_count);
    struct ext2_inode *inode = EXT2_INODE(&large);
    bool is_short_link = S_ISLNK(node.mode) && node.contents.size < sizeof(inode->i_block);
    bool has_contents = S_ISREG(node.mode) || (S_ISLNK(node.mode) && !is_short_link);
    if (has_contents || S_ISDIR(node.mode)) {
        ext2_extent_handle_t extents; /* opening them sets them up */
        inode_check(ext2fs_extent_open2(system, number, inode, &extents));
        ext2fs_extent_free(extents);
    } else if (is_short_link) {
        spool_read(node.contents, 0, inode->i_block, node.contents.size);
    } else if (S_ISCHR(node.mode) || S_ISBLK(node.mode)) {
        inode->i_block[1] = (uint32_t)node.device; /* glibc's encoding extends the kernel's */
    }
    ext2fs_inode_alloc_stats2(system, number, 1, S_ISDIR(node.mode));
    inode_check(ext2fs_write_inode_full(system, number, inode, sizeof(large)));

    if (has_contents)
        write_contents(system, number, node.contents);
    if (S_ISDIR(node.mode)) {
        struct listing listing = {system, number, inode};
        uint32_t links = list_folder(&listing, entry, node.parent);
        inode->i_links_count = links < EXT2_LINK_MAX ? (uint16_t)links : 1; /* 1 for "many" */
        ext2_off64_t size = (ext2_off64_t)listing.block_count * BLOCK;
        inode_check(ext2fs_inode_size_set(system, inode, size));
        inode_check(ext2fs_write_inode(system, number, inode));
    }
    if (node.attributes.size > 0)
        write_attributes(system, number, node.attributes);
}
