/*
 * jiffy-receive: fills a folder that is copied out of a guest, in a jail whose root is that folder.
 * Its start is a tree_rules, its one descriptor the stream, and it is followed as in job.h.
 * Its one JOB_STEP, if any, lists the guarded files.
 */
#include <fcntl.h>
#include <stdio.h>

#include "common/wire/files/tree_entry.h"
#include "host/helpers/helper.h"
#include "host/helpers/report.h"

#define DESCRIPTORS_MAX (2 * TREE_DEPTH_MAX + 16)
#define ADDRESS_SPACE_MAX (64 << 20)

static bool read_stream(void *context, void *bytes, size_t size)
{
    return fread(bytes, 1, size, context) == size;
}

int main(void)
{
    static char buffer[AGENT_DATA_MAX];
    struct tree_rules rules;
    int fd;
    helper_start("jiffy-receive", &rules, sizeof(rules), &fd, 1);
    FILE *input = fdopen(fd, "r");
    handshake_need(input && setvbuf(input, buffer, _IOFBF, sizeof(buffer)) == 0, "read its stream");
    helper_confine(DESCRIPTORS_MAX, ADDRESS_SPACE_MAX);

    struct tree_stream stream = {read_stream, input};
    int folder = openat(AT_FDCWD, ".", TREE_FOLDER_FLAGS);
    bool is_complete = folder < 0 ? tree_fail(&stream, "write", ".")
                                  : tree_fill(&stream, folder, &rules) && fgetc(input) == EOF;
    if (*stream.guarded.text)
        report_step(0, "%s", stream.guarded.text);
    report_tree(&stream, is_complete);
}
