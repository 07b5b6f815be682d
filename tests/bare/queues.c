/* The bare-metal guest's hostile virtio driver. */
#include "tests/bare/queues.h"

#include <linux/virtio_blk.h>
#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <stdbool.h>
#include <stddef.h>

#include "common/wire/layout.h"
#include "devices/guest_memory.h"
#include "tests/bare/protocol.h"

#define SHARED 0x9000
#define SIZE 8
#define NEXT VRING_DESC_F_NEXT
#define WRITE VRING_DESC_F_WRITE
#define INDIRECT VRING_DESC_F_INDIRECT
#define ADDRESS(field) (SHARED + offsetof(struct shared, field))

/* The local APIC, in Intel's SDM, volume 3, sections 11.6.1 and 11.9. */
#define APIC_SPURIOUS 0xf0
#define APIC_COMMAND 0x300
#define APIC_DESTINATION 0x310
#define APIC_ENABLED 0x1ff
#define APIC_INIT 0x4500
#define APIC_START_UP 0x4600
#define SECOND_CPU_ENTRY 0x8000

/* Low enough for the second vCPU, which stays in real mode. */
struct shared {
    struct {
        uint32_t address, value;
    } script[16]; /* ends with an address of 0 */
    struct vring_desc table[SIZE], indirect[SIZE];
    uint16_t available_flags, available_index, available[SIZE + 2];
    uint16_t used_flags, used_index;
    struct vring_used_elem used[SIZE + 1];
    struct virtio_blk_outhdr header;
    uint8_t data[512], status;
};

static volatile struct shared *const shared = (struct shared *)SHARED;
static uint64_t device;

extern const uint8_t second_cpu[], second_cpu_end[];

static void store(uint64_t address, uint32_t value)
{
    *(volatile uint32_t *)address = value;
}

static void store_wide(uint64_t address, uint64_t value)
{
    store(address, (uint32_t)value);
    store(address + 4, (uint32_t)(value >> 32));
}

static void start_device(uint64_t slot, uint32_t size, uint64_t used)
{
    if (device && device != LAYOUT_VIRTIO(slot)) /* or it would go on serving the same rings */
        store(device + VIRTIO_MMIO_STATUS, 0);
    device = LAYOUT_VIRTIO(slot);
    store(device + VIRTIO_MMIO_STATUS, 0);
    shared->available_index = shared->used_index = 0;
    store(device + VIRTIO_MMIO_DRIVER_FEATURES, 1u << VIRTIO_RING_F_INDIRECT_DESC);
    store(device + VIRTIO_MMIO_DRIVER_FEATURES_SEL, 1);
    store(device + VIRTIO_MMIO_DRIVER_FEATURES, 1u << (VIRTIO_F_VERSION_1 - 32));
    store(device + VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_FEATURES_OK);
    /* A queue that the device takes from unasked. */
    store(device + VIRTIO_MMIO_QUEUE_SEL, slot != LAYOUT_SLOT_DISK);
    store(device + VIRTIO_MMIO_QUEUE_NUM, size);
    store(device + VIRTIO_MMIO_QUEUE_DESC_LOW, ADDRESS(table));
    store(device + VIRTIO_MMIO_QUEUE_AVAIL_LOW, ADDRESS(available_flags));
    store_wide(device + VIRTIO_MMIO_QUEUE_USED_LOW, used);
    store(device + VIRTIO_MMIO_QUEUE_READY, 1);
    store(device + VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_DRIVER_OK);
}

/* To a disk, it is a read of the first sector. The other devices take it and do nothing. */
static void make_request(void)
{
    shared->table[0] = (struct vring_desc){ADDRESS(header), sizeof(shared->header), NEXT, 1};
    shared->table[1] = (struct vring_desc){ADDRESS(data), sizeof(shared->data), WRITE | NEXT, 2};
    shared->table[2] = (struct vring_desc){ADDRESS(status), 1, WRITE};
    shared->available[0] = 0;
}

static bool is_served(uint16_t offered)
{
    shared->available_index = offered;
    store(device + VIRTIO_MMIO_QUEUE_NOTIFY, 0);
    while (shared->used_index == 0)
        if (*(volatile uint32_t *)(device + VIRTIO_MMIO_STATUS) & VIRTIO_CONFIG_S_NEEDS_RESET)
            return false;
    return true;
}

uint64_t queues_present(uint64_t slot, uint64_t flaw)
{
    static const struct vring_desc middles[BARE_FLAWS] = {
        [BARE_BUFFER_PAST_RAM] = {BARE_MEMORY_SIZE - 511, 512, WRITE},
        [BARE_BUFFER_ON_DEVICE] = {LAYOUT_RESEED, 512, WRITE},
        [BARE_BUFFER_ABOVE_GAP] = {GUEST_GAP_END, 512, WRITE},
        [BARE_BUFFER_WRAPS] = {UINT64_MAX - 255, 512, WRITE},
        [BARE_CHAIN_LOOPS] = {ADDRESS(data), 512, WRITE | NEXT, 1},
        [BARE_NEXT_PAST_TABLE] = {ADDRESS(data), 512, WRITE | NEXT, SIZE},
        [BARE_READABLE_AFTER_WRITABLE] = {ADDRESS(data), 512, WRITE | NEXT, 3},
        [BARE_INDIRECT_NESTED] = {ADDRESS(indirect), sizeof(struct vring_desc), INDIRECT},
        [BARE_INDIRECT_RAGGED] = {ADDRESS(table[2]), sizeof(struct vring_desc) + 1, INDIRECT},
        [BARE_INDIRECT_PAST_RAM] = {ADDRESS(table[2]), BARE_MEMORY_SIZE, INDIRECT},
    };
    start_device(slot, flaw == BARE_SIZE_UNEVEN ? SIZE - 1 : SIZE,
                 flaw == BARE_RING_PAST_RAM ? BARE_MEMORY_SIZE - 16 : ADDRESS(used_flags));
    make_request();
    shared->table[3] = (struct vring_desc){ADDRESS(data), 1};
    shared->indirect[0] = (struct vring_desc){ADDRESS(table[2]), sizeof(*middles), INDIRECT};
    if (middles[flaw].len > 0)
        shared->table[1] = middles[flaw];
    shared->available[0] = flaw == BARE_HEAD_PAST_TABLE ? SIZE : 0;
    if (is_served(flaw == BARE_TOO_MANY_OFFERED ? SIZE + 1 : 1))
        return true;
    /* Mending the request is not enough. Another device's reset waits for a turn of the monitor. */
    make_request();
    shared->available_index = 1;
    store(device + VIRTIO_MMIO_QUEUE_NOTIFY, 0);
    store(LAYOUT_VIRTIO(LAYOUT_SLOT_VOLUMES) + VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_ACKNOWLEDGE);
    store(LAYOUT_VIRTIO(LAYOUT_SLOT_VOLUMES) + VIRTIO_MMIO_STATUS, 0);
    return shared->used_index != 0;
}

/* The second vCPU spoils one field after another, and mends each at once. */
static void start_second_cpu(void)
{
    static const uint32_t changes[][3] = {
        {ADDRESS(table[1].addr), BARE_MEMORY_SIZE - 1, ADDRESS(data)},
        {ADDRESS(table[1].addr) + 4, UINT32_MAX, 0},
        {ADDRESS(table[1].len), 0xfffffe00, 512},
        {ADDRESS(table[1].flags), 0xffffu << 16 | WRITE | NEXT, 2 << 16 | WRITE | NEXT},
        {ADDRESS(table[2].flags), 1 << 16 | WRITE | NEXT, WRITE},
        {ADDRESS(available), UINT16_MAX, 0},
    };
    for (size_t i = 0; i < 2 * sizeof(changes) / sizeof(*changes); i++) {
        shared->script[i].address = changes[i / 2][0];
        shared->script[i].value = changes[i / 2][1 + i % 2];
    }
    for (ptrdiff_t i = 0; i < second_cpu_end - second_cpu; i++)
        ((volatile uint8_t *)SECOND_CPU_ENTRY)[i] = second_cpu[i];
    store(LAYOUT_LAPIC + APIC_SPURIOUS, APIC_ENABLED);
    store(LAYOUT_LAPIC + APIC_DESTINATION, 1 << 24);
    store(LAYOUT_LAPIC + APIC_COMMAND, APIC_INIT);
    store(LAYOUT_LAPIC + APIC_COMMAND, APIC_START_UP | SECOND_CPU_ENTRY >> 12);
}

uint64_t queues_race(uint64_t rounds)
{
    if (shared->script[0].address == 0) {
        make_request();
        start_second_cpu();
    }
    uint64_t served = 0;
    for (uint64_t round = 0; round < rounds; round++) {
        start_device(LAYOUT_SLOT_DISK, SIZE, ADDRESS(used_flags));
        shared->status = shared->data[0] = shared->data[sizeof(shared->data) - 1] = UINT8_MAX;
        if (!is_served(1) || shared->status == VIRTIO_BLK_S_IOERR)
            continue;
        if (shared->status != VIRTIO_BLK_S_OK || shared->data[0] != BARE_DISK_BYTE ||
            shared->data[sizeof(shared->data) - 1] != BARE_DISK_BYTE)
            return UINT64_MAX;
        served++;
    }
    return served;
}
