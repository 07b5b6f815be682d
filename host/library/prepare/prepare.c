/*
 * Makes a snapshot from an image: boots it, sets it up, freezes it, saves it and tries it out.
 * Carries guest-controlled output, and the agent's version.
 */
#include "host/library/prepare/prepare.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "common/wire/notes.h"
#include "host/library/prepare/fit.h"
#include "host/library/prepare/settings.h"
#include "host/library/prepare/working_set.h"
#include "host/library/sandbox/checkpoint.h"
#include "host/library/sandbox/driver.h"
#include "host/library/store/digest.h"
#include "host/library/store/image.h"
#include "host/library/untrusted/frame.h"
#include "host/library/vm/capture.h"
#include "snapshot/checksum.h"

#define DEFAULT_DISK_SIZE (8ULL << 30)
#define BOOT_TIMEOUT_MS 300000
#define MIB(size) ((unsigned long long)(size) >> 20)

/*
 * Huge pages in the guest would make every clone touch far more memory than it needs. No device
 * needs bounce buffers, for which a guest with memory above 4 GiB would set 64 MiB aside.
 * Compacting memory ahead of need and folding its statistics would wake an idle guest three times a
 * second. Per-CPU memory would grow in steps that take 4 MiB to keep account of.
 */
#define GUEST_PARAMETERS                                                                           \
    "quiet 8250.nr_uarts=1 transparent_hugepage=madvise no_timer_check cryptomgr.notests "         \
    "tsc=nowatchdog swiotlb=noforce sysctl.vm.compaction_proactiveness=0 "                         \
    "sysctl.vm.stat_interval=10 percpu_alloc=page rdinit=/init"

/* All that a snapshot is made from. */
struct recipe {
    jiffy_snapshot_options options;
    jiffy_snapshot *image; /* or the snapshot that it goes on from */
    char kernel[PATH_MAX];
    struct monitor_plan plan;
    struct network_plan *network;
    struct mounts mounts;
    struct folders folders;
    uint64_t key;
};

static void announce(const struct recipe *recipe, const char *step)
{
    if (recipe->options.on_progress)
        recipe->options.on_progress(recipe->options.context, step);
}

static bool add_boot_file(struct recipe *recipe, enum control_file which, const char *path,
                          const char *role, jiffy_error *error)
{
    uint64_t size;
    int fd = recipe->plan.files[which] = image_open_file(path, role, O_RDONLY, &size, error);
    return fd >= 0 && digest_add_file(&recipe->key, fd, path, error);
}

static bool choose_disk_size(struct recipe *recipe, jiffy_error *error)
{
    uint64_t least = recipe->image->info.disk_size, size = recipe->options.disk_size;
    if (size == 0)
        size = least > DEFAULT_DISK_SIZE ? least : DEFAULT_DISK_SIZE;
    else if (size < least || size % (1 << 20) != 0 ||
             size / SNAPSHOT_PAGE_SIZE > SNAPSHOT_PAGES_MAX)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "the disk of the image '%s' cannot have %llu bytes; choose whole MiB from "
                         "%lluM to 1024G",
                         recipe->image->name, (unsigned long long)size, MIB(least + (1 << 20) - 1));
    recipe->plan.start.disk_size = size;
    return true;
}

static bool open_base(struct recipe *recipe, jiffy_error *error)
{
    const jiffy_snapshot_options *options = &recipe->options;
    jiffy_snapshot *base = recipe->image = jiffy_snapshot_open(options->base, error);
    if (!base)
        return false;
    const char *conflict = options->image ? "image" : jiffy_snapshot_conflict(base, options);
    if (conflict)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "the %s of the snapshot '%s' is fixed; leave that option out", conflict,
                         base->name);
    if (folders_are_noted(base) || *stored_find_note(base, NOTE_VOLUME) ||
        *stored_find_note(base, NOTE_WANTED_VOLUME))
        return error_set(
            error, JIFFY_ERROR_INVALID,
            "the snapshot '%s' has volumes or folders mounted; start it, and save that "
            "sandbox instead",
            base->name);
    recipe->image = checkpoint_shorten(base);
    return true;
}

/* Whether this succeeds or not, end with close_recipe. */
static bool open_recipe(struct recipe *recipe, const jiffy_snapshot_options *given,
                        jiffy_error *error)
{
    jiffy_snapshot_options *options = &recipe->options;
    struct monitor_plan *plan = &recipe->plan;
    char initrd[PATH_MAX];
    recipe->image = NULL;
    recipe->network = NULL;
    plan->files[CONTROL_FILE_KERNEL] = plan->files[CONTROL_FILE_INITRD] = -1;
    if (!error_check_options(options, sizeof(*options), given, error) ||
        !monitor_plan_init(plan, options->cpus, options->memory_size, options->unsafe_without,
                           error) ||
        !mounts_parse(options->volumes, &recipe->mounts, error) ||
        !folders_parse(options->volumes, 0, &recipe->mounts, &recipe->folders, error) ||
        !network_plan_parse(options->network, &recipe->network, error) ||
        !monitor_plan_cmdline(plan, GUEST_PARAMETERS, error))
        return false;
    plan->kind = JIFFY_VM_SETUP;
    plan->network = network_plan_settings(recipe->network);
    plan->secrets = network_plan_secrets(recipe->network);
    if (options->base)
        return open_base(recipe, error);
    if (!(recipe->image = image_open(options->image ? options->image : IMAGE_DEFAULT, error)) ||
        !choose_disk_size(recipe, error))
        return false;

    plan->subject = recipe->kernel;
    recipe->key = checksum_of(plan->start.cmdline, sizeof(plan->start.cmdline),
                              recipe->image->contents.header->preamble.checksum);
    return (options->kernel ? paths_format(recipe->kernel, error, "%s", options->kernel)
                            : paths_helper(recipe->kernel, "vmlinux", error)) &&
           paths_helper(initrd, "initrd", error) &&
           add_boot_file(recipe, CONTROL_FILE_KERNEL, recipe->kernel, "kernel", error) &&
           add_boot_file(recipe, CONTROL_FILE_INITRD, initrd, "initrd", error);
}

static void close_recipe(struct recipe *recipe)
{
    io_close(&recipe->plan.files[CONTROL_FILE_KERNEL]);
    io_close(&recipe->plan.files[CONTROL_FILE_INITRD]);
    jiffy_snapshot_close(recipe->image);
    network_plan_free(recipe->network);
}

/* Announced only once the kernel is loaded, so that a bad one gets a single line. */
static bool start_guest(const struct recipe *recipe, struct local *local, jiffy_error *error)
{
    /* Not gated: a guest that fails before its first reseed must be able to say why. */
    if (!monitor_ask(&local->monitor, CONTROL_RESUME, 0, MONITOR_PATIENCE_MS, NULL, error))
        return false;
    const struct control_start *start = &recipe->plan.start;
    char step[STORE_NAME_MAX + 64];
    snprintf(step, sizeof(step), "booting the image '%s' with %u vCPU%s and %llu MiB",
             recipe->image->name, start->cpu_count, start->cpu_count == 1 ? "" : "s",
             MIB(start->memory_size));
    announce(recipe, step);
    return true;
}

static bool await_agent(const struct recipe *recipe, struct local *local, uint32_t *version,
                        jiffy_error *error)
{
    struct channel_frame frame;
    struct channel greeting = {monitor_connect(&local->monitor, CONTROL_LISTEN, AGENT_PORT, error),
                               AGENT_DATA_MAX};
    bool ready =
        greeting.fd >= 0 && start_guest(recipe, local, error) &&
        local_expect(local, &greeting, AGENT_HELLO, BOOT_TIMEOUT_MS, "finish booting", &frame,
                     error) &&
        ((channel_payload(&frame, version, sizeof(*version)) && *version == AGENT_VERSION) ||
         frame_refuse(&frame, error));
    channel_close(&greeting);
    return ready;
}

static bool run_step(const struct recipe *recipe, jiffy_sandbox *sandbox,
                     const jiffy_command *command, const char *role, jiffy_error *error)
{
    char step[64];
    snprintf(step, sizeof(step), "running the %s command", role);
    announce(recipe, step);
    jiffy_result *result =
        sandbox_run(sandbox, command, recipe->options.on_output, recipe->options.context, error);
    if (!result)
        return false;
    bool succeeded = result->exit_code == 0 ||
                     error_set(error, JIFFY_ERROR_SETUP,
                               "the %s command %s with status %d, so no snapshot was made; mend it "
                               "and try again",
                               role, result->timed_out ? "timed out" : "ended", result->exit_code);
    jiffy_result_free(result);
    return succeeded;
}

/* The typical call runs once here too, so that its files are in the guest's page cache. */
static bool set_up(const struct recipe *recipe, jiffy_sandbox *sandbox, jiffy_error *error)
{
    const jiffy_snapshot_options *options = &recipe->options;
    if (options->on_boot && !options->on_boot(options->context, sandbox))
        return error_set(error, JIFFY_ERROR_SETUP, "the set-up gave up, so no snapshot was made");
    if (options->setup && !run_step(recipe, sandbox, options->setup, "set-up", error))
        return false;
    return options->warm ? run_step(recipe, sandbox, options->warm, "warm-up", error)
                         : sandbox_warm_up(sandbox, error);
}

static struct local *boot(struct recipe *recipe, struct draft *draft, jiffy_error *error)
{
    const struct control_start *start = &recipe->plan.start;
    struct snapshot_header *header = &draft->header;
    header->cpu_count = start->cpu_count;
    header->page_count[SNAPSHOT_MEMORY] = (uint32_t)(start->memory_size / SNAPSHOT_PAGE_SIZE);
    header->page_count[SNAPSHOT_DISK] = (uint32_t)(start->disk_size / SNAPSHOT_PAGE_SIZE);

    char text[STORE_NAME_MAX + 64];
    snprintf(text, sizeof(text), NOTE_IMAGE "%s", recipe->image->name);
    bool is_open = (buffer_append_string(&draft->notes, text) || error_memory(error)) &&
                   mounts_open_files(&recipe->mounts, NULL, &recipe->plan, error);
    struct local *local = is_open ? driver_create(recipe->image, &recipe->plan, error) : NULL;
    mounts_close_files(&recipe->plan);
    if (local && await_agent(recipe, local, &header->agent_version, error) &&
        settings_apply(recipe->image, &local->sandbox, error) &&
        sharing_open(recipe->image, &recipe->folders, &local->sharing, error) &&
        local_equip(local, &recipe->mounts, error))
        return local;
    local_close(local);
    return NULL;
}

static struct clone_order order_clone(const struct recipe *recipe, bool is_equipped)
{
    struct clone_order order = {{.unsafe_without = recipe->options.unsafe_without},
                                .kind = JIFFY_VM_SETUP};
    if (is_equipped) {
        order.network = recipe->plan.network;
        order.secrets = recipe->plan.secrets;
        order.mounts = recipe->mounts;
        order.folders = recipe->folders;
    }
    return order;
}

static bool start_and_save(struct recipe *recipe, struct draft *draft, jiffy_error *error)
{
    struct clone_order order = order_clone(recipe, true);
    struct local *local = recipe->options.base ? clone_restore(recipe->image, &order, error)
                                               : boot(recipe, draft, error);
    if (!local)
        return false;
    struct channel frozen = {.fd = -1};
    bool saved = set_up(recipe, &local->sandbox, error) && local_strip(local, error) &&
                 local_freeze(local, AGENT_FREEZE_SYNC | AGENT_FREEZE_OFFLINE, &frozen, error);
    if (saved)
        announce(recipe, "saving the snapshot");
    saved = saved && capture_changes(&local->monitor, draft, error);
    local_close(local);
    channel_close(&frozen);
    return saved;
}

/* So that prune can tell whether a cached snapshot is still up to date. */
static bool note_kernel(const struct recipe *recipe, struct draft *draft, jiffy_error *error)
{
    char path[PATH_MAX];
    return !recipe->options.kernel || !realpath(recipe->options.kernel, path) ||
           (buffer_append(&draft->notes, NOTE_KERNEL, strlen(NOTE_KERNEL)) &&
            buffer_append_string(&draft->notes, path)) ||
           error_memory(error);
}

/* All but the manifest. With a key, the snapshot is a cached one. End with draft_discard. */
static bool fill_draft(struct recipe *recipe, struct draft *draft, const char *name, uint64_t key,
                       jiffy_error *error)
{
    const jiffy_snapshot_options *options = &recipe->options;
    if (!draft_begin(draft, STORE_SNAPSHOT, name, recipe->image, error) ||
        (key != 0 && !(note_kernel(recipe, draft, error) && fit_note_processor(draft, error))) ||
        !start_and_save(recipe, draft, error))
        return false;

    announce(recipe, "recording its working set");
    draft->header.source_key = key;
    struct clone_order trial = order_clone(recipe, options->warm != NULL);
    trial.is_trial = true;
    return working_set_record(draft, options->warm ? options->warm : &sandbox_default_call, trial,
                              error);
}

/* A cached snapshot replaces its predecessor. */
static jiffy_snapshot *make(struct recipe *recipe, const char *name, uint64_t key,
                            jiffy_error *error)
{
    struct draft draft;
    jiffy_snapshot *snapshot =
        fill_draft(recipe, &draft, name, key, error) ? draft_finish(&draft, key != 0, error) : NULL;
    draft_discard(&draft);
    return snapshot;
}

jiffy_snapshot *jiffy_snapshot_create(const char *name, const jiffy_snapshot_options *options,
                                      jiffy_error *error)
{
    if (!store_check_name("snapshot", name, true, error) ||
        !store_check_free(STORE_SNAPSHOT, name, error))
        return NULL;
    struct recipe recipe;
    jiffy_snapshot *snapshot =
        open_recipe(&recipe, options, error) ? make(&recipe, name, 0, error) : NULL;
    close_recipe(&recipe);
    return snapshot;
}

jiffy_snapshot *prepare_unstored(const jiffy_snapshot_options *options, jiffy_error *error)
{
    struct recipe recipe;
    jiffy_snapshot *snapshot = NULL;
    if (open_recipe(&recipe, options, error)) {
        struct draft draft;
        if (fill_draft(&recipe, &draft, "trial", 0, error))
            snapshot = draft_write_manifest(&draft, error);
        draft_discard(&draft);
    }
    close_recipe(&recipe);
    return snapshot;
}

/* For example default@1x512M, with more for a disk size or a kernel of the caller's choice. */
static void name_cached(const struct recipe *recipe, char name[STORE_NAME_MAX])
{
    const jiffy_snapshot_options *options = &recipe->options;
    char disk[32] = "", kernel[32] = "", path[PATH_MAX] = {0};
    if (options->disk_size && options->disk_size != DEFAULT_DISK_SIZE)
        snprintf(disk, sizeof(disk), "-disk%uM", (unsigned)MIB(options->disk_size));
    if (options->kernel && realpath(options->kernel, path))
        snprintf(kernel, sizeof(kernel), "-kernel%08x",
                 (unsigned)checksum_of(path, sizeof(path), 0));
    snprintf(name, STORE_NAME_MAX, "%.64s@%ux%uM%.16s%.16s", recipe->image->name,
             recipe->plan.start.cpu_count, (unsigned)MIB(recipe->plan.start.memory_size), disk,
             kernel);
}

static jiffy_snapshot *make_cached(void *context, const char *name, jiffy_error *error)
{
    struct recipe *recipe = context;
    jiffy_snapshot *snapshot = make(recipe, name, recipe->key, error);
    if (snapshot)
        fit_remember(snapshot); /* its trial clones have just run */
    return snapshot;
}

/* The user changed nothing, so hears nothing of the snapshot that takes this one's place. */
static bool still_fits(void *context, jiffy_snapshot *cached)
{
    struct recipe *recipe = context;
    bool fits = fit_check(cached, recipe->options.unsafe_without);
    if (!fits)
        recipe->options.on_progress = NULL;
    return fits;
}

static bool check_plain(const struct recipe *recipe, jiffy_error *error)
{
    const jiffy_snapshot_options *options = &recipe->options;
    bool has_steps = options->base || options->on_boot || options->setup || options->warm;
    return !(has_steps || recipe->network || recipe->mounts.count ||
             folders_in_use(&recipe->folders)) ||
           error_set(
               error, JIFFY_ERROR_INVALID,
               "a snapshot with a base, a set-up or warm-up command, or a network or volumes for "
               "those, needs a name; use jiffy_snapshot_create");
}

jiffy_snapshot *jiffy_snapshot_of_image(const jiffy_snapshot_options *options, jiffy_error *error)
{
    struct recipe recipe;
    jiffy_snapshot *snapshot = NULL;
    if (open_recipe(&recipe, options, error) && check_plain(&recipe, error)) {
        char name[STORE_NAME_MAX];
        name_cached(&recipe, name);
        struct stored_source source = {recipe.key, still_fits, make_cached, &recipe};
        snapshot = stored_open_cached(STORE_SNAPSHOT, name, &source, error);
    }
    close_recipe(&recipe);
    return snapshot;
}

bool prepare_is_current(jiffy_snapshot *cached)
{
    const char *kernel = stored_find_note(cached, NOTE_KERNEL);
    jiffy_snapshot_options options = JIFFY_OPTIONS(
        jiffy_snapshot_options, .image = cached->info.image, .kernel = *kernel ? kernel : NULL);
    struct recipe recipe;
    bool is_current = open_recipe(&recipe, &options, NULL) &&
                      recipe.key == cached->contents.header->source_key && fit_check(cached, 0);
    close_recipe(&recipe);
    return is_current;
}
