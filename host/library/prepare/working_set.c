/* Finds the pages that a clone needs, by running a typical call in trial clones. */
#include "host/library/prepare/working_set.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/bitmap.h"
#include "common/error.h"
#include "host/library/store/heat.h"
#include "host/library/system/host.h"
#include "host/library/vm/capture.h"

static bool run_trial(jiffy_snapshot *snapshot, struct clone_order order, const jiffy_command *call,
                      uint64_t *touched, uint64_t *written, jiffy_error *error)
{
    order.record = !written;
    order.logs_writes = true;
    order.options.restore = order.record ? JIFFY_RESTORE_UFFD : JIFFY_RESTORE_MMAP;
    struct local *clone = clone_restore(snapshot, &order, error);
    jiffy_result *result = clone ? jiffy_sandbox_run(&clone->sandbox, call, error) : NULL;
    bool recorded =
        result &&
        capture_working_set(&clone->monitor, snapshot->contents.header->page_count[SNAPSHOT_MEMORY],
                            touched, written, error);
    jiffy_result_free(result);
    local_close(clone);
    return recorded;
}

/*
 * It takes two trials. The pager sees every page that is touched. But KVM logs a served page as
 * dirty even if it is only read, so writes show only against a mapping. Without userfaultfd, the
 * written pages have to do, and they lie in most of the chunks that are read.
 */
bool working_set_record(struct draft *draft, const jiffy_command *call, struct clone_order order,
                        jiffy_error *error)
{
    size_t words = bitmap_words(draft->header.page_count[SNAPSHOT_MEMORY]);
    uint64_t *touched = calloc(2 * words, sizeof(*touched));
    if (!touched)
        return error_memory(error);
    uint64_t *written = touched + words;
    int userfaultfd = host_open_userfaultfd(NULL);
    if (userfaultfd >= 0)
        close(userfaultfd);

    jiffy_snapshot *trial = draft_write_manifest(draft, error);
    bool recorded = trial &&
                    (userfaultfd < 0 || run_trial(trial, order, call, touched, NULL, error)) &&
                    run_trial(trial, order, call, touched, written, error);
    jiffy_snapshot_close(trial);

    recorded = recorded && heat_mark(draft, touched, written, error);
    free(touched);
    return recorded;
}
