/* jiffy-tar: stands between a copy and a tar stream, in a jail. It is followed as in job.h. */
#include <stdio.h>

#include "common/wire/agent.h"
#include "host/helpers/helper.h"
#include "host/helpers/report.h"
#include "host/helpers/tar/extract.h"
#include "host/helpers/tar/pack.h"

#define DESCRIPTORS_MAX 16
#define ADDRESS_SPACE_MAX (512 << 20) /* most of it for a decompressor's window */

static bool read_tree(void *context, void *bytes, size_t size)
{
    return fread(bytes, 1, size, context) == size;
}

static bool write_tree(void *context, void *bytes, size_t size)
{
    return fwrite(bytes, 1, size, context) == size;
}

int main(void)
{
    static char buffer[AGENT_DATA_MAX];
    struct tar_start start;
    int files[TAR_FILES];
    helper_start("jiffy-tar", &start, sizeof(start), files, TAR_FILES);
    FILE *tree = fdopen(files[TAR_FILE_TREE], start.packs ? "r" : "w");
    handshake_need(tree && setvbuf(tree, buffer, _IOFBF, sizeof(buffer)) == 0, "open its stream");
    helper_confine(DESCRIPTORS_MAX, ADDRESS_SPACE_MAX);

    struct tree_stream stream = {start.packs ? read_tree : write_tree, tree};
    int archive = files[TAR_FILE_ARCHIVE];
    report_tree(&stream, start.packs ? pack_tree(&stream, &start, archive) && fgetc(tree) == EOF
                                     : extract_archive(&stream, archive) && fflush(tree) == 0);
}
