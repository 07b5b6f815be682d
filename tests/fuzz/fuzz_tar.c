/* jiffy-tar. The first byte chooses between a guest's tree to pack, and an archive to extract. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/buffer.h"
#include "host/helpers/tar/extract.h"
#include "host/helpers/tar/pack.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/helper.h"

#define SIZE_MAX_OF_TREE (1 << 20)

static struct buffer tree;

void helper_clean_up(void)
{
}

static bool give(void *context, void *bytes, size_t size)
{
    (void)context;
    return buffer_size(&tree) < SIZE_MAX_OF_TREE && buffer_append(&tree, bytes, size);
}

static bool take(void *context, void *bytes, size_t size)
{
    (void)context;
    if (size > buffer_size(&tree))
        return false;
    if (size > 0)
        memcpy(bytes, buffer_front(&tree), size);
    buffer_consume(&tree, size);
    return true;
}

/* What is packed can be read back, with no path that leads out. */
static bool pack(uint64_t size_max)
{
    int archive = fuzz_file("", 0);
    struct tar_start start = {.packs = true, .size_max = size_max, .name = "top"};
    bool is_packed = pack_tree(&(struct tree_stream){take}, &start, archive);
    struct tree_stream back = {give};
    EXPECT(lseek(archive, 0, SEEK_SET) == 0);
    if (is_packed && extract_archive(&back, archive))
        EXPECT(back.error_number != EINVAL);
    close(archive);
    return is_packed;
}

void fuzz_one(void)
{
    bool packs = fuzz_below(2);
    size_t size = fuzz_left();
    void *bytes = fuzz_copy(size);
    if (packs) {
        EXPECT(buffer_append(&tree, bytes, size));
        pack(SIZE_MAX_OF_TREE / 2);
    } else {
        int archive = fuzz_file(bytes, size);
        EXPECT(lseek(archive, 0, SEEK_SET) == 0);
        if (extract_archive(&(struct tree_stream){give}, archive))
            EXPECT(pack(UINT64_MAX)); /* so it is a tree in good form */
        close(archive);
    }
    free(bytes);
    buffer_free(&tree);
}
