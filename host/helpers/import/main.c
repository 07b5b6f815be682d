/* jiffy-import: makes an ext4 file system, in a jail whose root is its scratch folder. */
#include <jansson.h>

#include "host/helpers/helper.h"
#include "host/helpers/import/convert.h"
#include "host/helpers/report.h"

#define DESCRIPTORS_MAX 32
#define ADDRESS_SPACE_MAX                                                                          \
    (1ULL << 30) /* an archive chooses the size of its decompressor's window */

int main(void)
{
    static struct import_start start;
    int archive;
    helper_start("jiffy-import", &start, sizeof(start), &archive, 1);
    json_object_seed(0); /* from /dev/urandom, so that no manifest can make its keys collide */
    helper_confine(DESCRIPTORS_MAX, ADDRESS_SPACE_MAX);
    convert(&start, archive);
    report_success();
}
