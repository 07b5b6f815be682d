/* jiffy-unpack: reads a snapshot's export, in a jail with an empty root. */
#include "common/wire/export.h"
#include "host/helpers/helper.h"
#include "host/helpers/report.h"
#include "host/helpers/unpack/unpack.h"

#define DESCRIPTORS_MAX 8
#define ADDRESS_SPACE_MAX (512ULL << 20) /* mostly for the manifest */

int main(void)
{
    struct export_start start;
    int files[EXPORT_FILES];
    helper_start("jiffy-unpack", &start, sizeof(start), files, EXPORT_FILES);
    helper_confine(DESCRIPTORS_MAX, ADDRESS_SPACE_MAX);
    unpack(files[EXPORT_FILE_SOURCE], files[EXPORT_FILE_STREAM], start.size_limit);
    report_success();
}
