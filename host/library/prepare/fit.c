/* Whether a cached snapshot still fits this host. */
#include "host/library/prepare/fit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "common/wire/notes.h"
#include "host/library/sandbox/clone.h"
#include "host/library/store/digest.h"
#include "host/library/store/memo.h"
#include "host/library/system/host.h"
#include "snapshot/checksum.h"

bool fit_note_processor(struct draft *draft, jiffy_error *error)
{
    char note[32];
    snprintf(note, sizeof(note), NOTE_PROCESSOR "%" PRIx64, host_processor_key());
    return buffer_append_string(&draft->notes, note) || error_memory(error);
}

/* What KVM offers changes only with a boot or with its module, which makes /dev/kvm anew. */
static uint64_t describe_host(void)
{
    char boot_id[2 * CHECKSUM_STRIPE] = {0}, monitor[PATH_MAX];
    struct stat file;
    io_read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot_id, sizeof(boot_id));
    uint64_t key = checksum_of(boot_id, sizeof(boot_id), 0);
    if (stat("/dev/kvm", &file) == 0)
        key = digest_add_version(key, &file);
    if (paths_helper(monitor, "jiffy-vmm", NULL) && stat(monitor, &file) == 0)
        key = digest_add_version(key, &file);
    return key;
}

static uint64_t identify(const jiffy_snapshot *snapshot)
{
    return snapshot->contents.header->preamble.checksum;
}

void fit_remember(const jiffy_snapshot *cached)
{
    memo_keep(cached->name, describe_host(), identify(cached));
}

bool fit_check(jiffy_snapshot *cached, uint32_t unsafe_without)
{
    uint64_t fitting;
    if (strtoull(stored_find_note(cached, NOTE_PROCESSOR), NULL, 16) != host_processor_key())
        return false;
    if (memo_recall(cached->name, describe_host(), &fitting) && fitting == identify(cached))
        return true;

    /* Any other failure would come back with a new snapshot. Starting a clone will report it. */
    jiffy_error refusal;
    if (!clone_try_loading(cached, unsafe_without, &refusal))
        return refusal.code != JIFFY_ERROR_INCOMPATIBLE;
    fit_remember(cached);
    return true;
}
