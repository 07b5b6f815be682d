/* Freezes the guest for a snapshot, and makes each clone unique before anything in it runs. */
#include "guest/agent/clone.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/wire/reseed_device.h"
#include "guest/agent/fragments.h"
#include "guest/agent/hooks.h"
#include "guest/agent/network.h"
#include "guest/agent/wall_clock.h"
#include "guest/server/cgroup.h"
#include "guest/server/standby.h"
#include "guest/server/volume.h"
#include "guest/system/entropy.h"

#define BOOT_ID_FILE "/dev/.boot_id"

/* For the kernel's deferred work, which every clone would do otherwise. */
#define SETTLING_US 100000

static volatile struct reseed_device *device; /* NULL under another monitor */
static uint64_t generation;
static int boot_id;
static const char *refusal;
static bool lacks_interface, awaits_seed, is_frozen;

/* The kernel draws its boot id once, so a file is mounted over it and rewritten in each clone. */
static bool renew_boot_id(void)
{
    char text[] = "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx\n"; /* RFC 9562, section 5.4 */
    unsigned char random[sizeof(text)];
    if (getrandom(random, sizeof(random), 0) != sizeof(random))
        return false;
    for (size_t i = 0; text[i]; i++) {
        if (text[i] == 'x')
            text[i] = "0123456789abcdef"[random[i] % 16];
        else if (text[i] == 'y')
            text[i] = "89ab"[random[i] % 4];
    }
    return pwrite(boot_id, text, strlen(text), 0) == (ssize_t)strlen(text);
}

static bool become_unique(struct agent_seed *offer)
{
    bool unique = wall_clock_set(offer->time_ns) && entropy_reseed(offer->seed) && renew_boot_id();
    lacks_interface = unique && !network_follow(offer->link);
    explicit_bzero(offer, sizeof(*offer));
    return unique;
}

static bool take_from_device(uint64_t offered)
{
    struct agent_seed offer = {.link = device->link};
    for (size_t i = 0; i < ENTROPY_SEED_WORDS; i++)
        offer.seed[i] = device->seed[i];
    offer.time_ns = device->time_ns;
    if (!become_unique(&offer))
        return false;
    device->acknowledged = generation = offered;
    return true;
}

const char *clone_init(void)
{
    int memory = open("/dev/mem", O_RDWR | O_SYNC | O_CLOEXEC);
    if (memory < 0)
        return "cannot open /dev/mem; the kernel needs CONFIG_DEVMEM";
    device = mmap(NULL, sizeof(*device), PROT_READ | PROT_WRITE, MAP_SHARED, memory, LAYOUT_RESEED);
    close(memory);
    if (device == MAP_FAILED)
        return "cannot map the reseed device";
    madvise((void *)device, sizeof(*device), MADV_DONTFORK);
    awaits_seed = device->magic != RESEED_DEVICE_MAGIC;
    device = awaits_seed ? NULL : device;

    boot_id = open(BOOT_ID_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0444);
    if (boot_id < 0 ||
        mount(BOOT_ID_FILE, "/proc/sys/kernel/random/boot_id", NULL, MS_BIND, NULL) < 0)
        return "cannot replace the boot id";
    network_init();
    if (!entropy_init() || (device && !take_from_device(device->generation)))
        return "cannot reseed the kernel";
    return NULL;
}

static _Noreturn void fail_to_reseed(void)
{
    perror("jiffy-agent: cannot reseed the kernel");
    exit(EXIT_FAILURE); /* the kernel panics, with everything still frozen */
}

static bool has_sealed;

static void thaw(bool cloned)
{
    if (has_sealed) /* first, since a hook may write to a volume */
        volume_unseal_from_agent();
    has_sealed = false;
    cgroup_thaw();
    is_frozen = false;
    if (cloned)
        refusal = hooks_run();
}

void clone_freeze(struct channel *channel, uint32_t flags)
{
    if (flags & AGENT_FREEZE_SYNC) /* which only the first snapshot of a machine asks for */
        fragments_plug();
    standby_prepare();
    if (!cgroup_freeze()) {
        cgroup_thaw();
        channel_queue_failure(channel, EBUSY, "some of the guest's processes do not freeze");
        return;
    }
    /* Only now, since a process that waits for a sealed volume does not freeze. */
    if ((flags & AGENT_FREEZE_SEAL) && !volume_seal_from_agent()) {
        cgroup_thaw();
        channel_queue_failure(channel, EIO, "the guest cannot write its volumes out");
        return;
    }
    has_sealed = flags & AGENT_FREEZE_SEAL;
    if (flags & AGENT_FREEZE_OFFLINE)
        network_follow(0);
    if (flags & AGENT_FREEZE_SYNC) {
        sync();
        usleep(SETTLING_US);
    }

    /* The snapshot is taken during this wait. In a clone, the vsock reset ends it. */
    struct channel_frame frame;
    channel_queue(channel, AGENT_FROZEN, NULL, 0);
    while (channel_await(channel, &frame, -1) == CHANNEL_FRAME)
        continue;

    is_frozen = true;
    awaits_seed = !device;
    if (awaits_seed)
        return;
    uint64_t offered = device->generation;
    bool cloned = offered != generation;
    if (cloned && !take_from_device(offered))
        fail_to_reseed();
    thaw(cloned);
}

bool clone_take_seed(const struct channel_frame *frame)
{
    struct agent_seed offer;
    if (!awaits_seed || frame->type != AGENT_SEED || !channel_payload(frame, &offer, sizeof(offer)))
        return false;
    explicit_bzero((void *)frame->payload, frame->size);
    if (!become_unique(&offer))
        fail_to_reseed();
    awaits_seed = false;
    if (is_frozen)
        thaw(true);
    return true;
}

const char *clone_refusal(void)
{
    if (awaits_seed)
        return "there is no reseed device, and the host has sent no seed";
    return lacks_interface ? "there is no eth0 to give the network to; the kernel needs virtio-net"
                           : refusal;
}

void clone_follow_clock(void)
{
    if (device)
        wall_clock_follow(device->time_ns);
}
