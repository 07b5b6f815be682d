/* Runs the bare-metal guest in the real, jailed monitor. */
#include "tests/bare/bare.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "host/library/system/host.h"
#include "host/library/vm/capture.h"

static jiffy_error error;

static void require(bool done)
{
    if (!done)
        fail_msg("%s", error.message);
}

const char *bare_kernel(void)
{
    static char path[PATH_MAX];
    const char *build = getenv("JIFFY_BUILD");
    snprintf(path, sizeof(path), "%s/tests/bare/guest.elf", build ? build : "build");
    return path;
}

static void start(struct bare *bare, struct monitor_plan *plan)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends), 0);
    bare->console = ends[0];
    bare->memory_size = plan->start.memory_size;
    plan->files[CONTROL_FILE_CONSOLE] = ends[1];
    require((plan->files[CONTROL_FILE_KVM] = host_open_kvm(&error)) >= 0);
    require(monitor_start(&bare->monitor, plan, &error));
    for (size_t i = 0; i < CONTROL_FILE_MANIFEST; i++) /* the rest are the snapshot's */
        io_close(&plan->files[i]);
}

void bare_resume(struct bare *bare)
{
    require(monitor_ask(&bare->monitor, CONTROL_RESUME, 0, BARE_PATIENCE_MS, NULL, &error));
}

void bare_boot(struct bare *bare, uint64_t memory_size)
{
    struct monitor_plan plan;
    require(monitor_plan_init(&plan, 1, memory_size, 0, &error));
    plan.files[CONTROL_FILE_KERNEL] = open(bare_kernel(), O_RDONLY | O_CLOEXEC);
    assert_true(plan.files[CONTROL_FILE_KERNEL] >= 0);
    bare->base = NULL;
    start(bare, &plan);
    bare_resume(bare);
}

void bare_restore(struct bare *bare, const jiffy_snapshot *snapshot, enum restore_mode mode)
{
    struct monitor_plan plan;
    require(monitor_plan_init(&plan, 1, snapshot->info.memory_size, 0, &error));
    plan.start.restore_mode = mode;
    if (mode != RESTORE_MMAP &&
        (plan.files[CONTROL_FILE_USERFAULTFD] = host_open_userfaultfd(&error)) < 0) {
        print_message("%s\n", error.message);
        skip();
    }
    monitor_plan_lend(&plan, snapshot);
    bare->base = snapshot;
    start(bare, &plan);
}

jiffy_snapshot *bare_save(struct bare *bare)
{
    return bare_save_forged(bare, NULL);
}

jiffy_snapshot *bare_save_forged(struct bare *bare, void (*forge)(struct buffer *state))
{
    struct draft draft;
    require(draft_begin(&draft, STORE_SNAPSHOT, "bare", bare->base, &error));
    draft.header.page_count[SNAPSHOT_MEMORY] = (uint32_t)(bare->memory_size / SNAPSHOT_PAGE_SIZE);
    draft.header.cpu_count = 1;
    require(capture_changes(&bare->monitor, &draft, &error));
    if (forge)
        forge(&draft.state);
    const struct extents *extents = &draft.extents[SNAPSHOT_MEMORY];
    for (size_t i = 0; i + 1 < extents_count(extents); i++)
        extents_items(extents)[i].flags = SNAPSHOT_EXTENT_MAPPED;
    jiffy_snapshot *snapshot = draft_write_manifest(&draft, &error);
    draft_discard(&draft);
    require(snapshot != NULL);
    return snapshot;
}

void bare_stop(struct bare *bare)
{
    monitor_release(&bare->monitor);
    io_close(&bare->console);
}

void bare_await_ending(struct bare *bare, jiffy_error *why)
{
    struct pollfd hang_up = {bare->monitor.jailed.socket, POLLRDHUP, 0};
    assert_int_equal(poll(&hang_up, 1, BARE_PATIENCE_MS), 1);
    assert_false(monitor_ask(&bare->monitor, CONTROL_STATUS, 0, BARE_PATIENCE_MS, NULL, why));
}

void bare_send(int console, enum bare_command command, uint64_t address, uint64_t value)
{
    struct bare_request request = {command, address, value};
    assert_int_equal(send(console, &request, sizeof(request), MSG_NOSIGNAL), sizeof(request));
}

uint64_t bare_ask(int console, enum bare_command command, uint64_t address, uint64_t value)
{
    uint64_t answer = 0;
    bare_send(console, command, address, value);
    assert_true(io_receive(console, &answer, sizeof(answer), clock_deadline(BARE_PATIENCE_MS)));
    return answer;
}
