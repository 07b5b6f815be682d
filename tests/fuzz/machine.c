/* A machine without KVM around one virtio device, and a guest that the input directs. */
#include "tests/fuzz/machine.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>

#include "common/bitmap.h"

#define MEMORY_SIZE (64 << 10)
#define DESCRIPTORS(queue) ((queue)*0x2000)
#define AVAILABLE(queue) (DESCRIPTORS(queue) + 0x1000)
#define USED(queue) (DESCRIPTORS(queue) + 0x1400)
#define INDIRECT_TABLES 0x6000
#define BUFFERS 0x7000
#define CHAIN_MAX 16
#define STATE_SIZE 512
#define STEPS_MAX 400

static const struct machine_device *kind;
static struct virtio_device *device;
static uint64_t dirty;
static struct guest_memory memory = {NULL, MEMORY_SIZE, &dirty};

static struct driver {
    unsigned size, next_table, next_buffer;
    uint16_t next_descriptor[VIRTIO_QUEUES_MAX], next_available[VIRTIO_QUEUES_MAX];
} driver;

static void set_interrupt(unsigned line, bool level)
{
    (void)level;
    EXPECT(line == 0);
}

static void wake(void)
{
}

static void need(int done, const char *action)
{
    EXPECT(done && action);
}

static const struct device_host host = {&memory, set_interrupt, wake, need};

static uint64_t count_in_flight(void)
{
    uint64_t count = 0;
    for (unsigned i = 0; i < VIRTIO_QUEUES_MAX; i++)
        for (unsigned word = 0; word < COUNT(device->queues[i].in_flight); word++)
            count += (uint64_t)__builtin_popcountll(device->queues[i].in_flight[word]);
    return count;
}

/* A page that changes unnoticed would be missing from the next snapshot. */
static void take_turn(void)
{
    static struct device_watches watches;
    static uint8_t before[MEMORY_SIZE];
    watches.count = 0;
    virtio_watch(device, &watches);
    if (watches.count > 0)
        poll(watches.polled, watches.count, 0);
    for (unsigned i = 0; i < watches.count; i++)
        *watches.results[i] = watches.polled[i].revents;

    if (count_in_flight() == 0) /* as after a save */
        dirty = 0;
    memcpy(before, memory.host, MEMORY_SIZE);
    virtio_service(device);
    for (size_t at = 0; at < MEMORY_SIZE && !kind->frees_memory; at += GUEST_PAGE_SIZE)
        EXPECT(bitmap_get(&dirty, at / GUEST_PAGE_SIZE) ||
               memcmp(before + at, memory.host + at, GUEST_PAGE_SIZE) == 0);
    EXPECT(!device->registers.resetting);
    if (kind->check)
        kind->check();
}

static void write_register(uint64_t offset, uint64_t value)
{
    virtio_write(device, offset, sizeof(uint32_t), value);
    if (device->registers.resetting)
        take_turn();
}

static void start_driver(void)
{
    uint64_t features = (device->features & ~fuzz_number(4)) | 1ULL << VIRTIO_F_VERSION_1;
    driver = (struct driver){(unsigned)CHOOSE(64, 256, 4, 1)};
    write_register(VIRTIO_MMIO_STATUS, 0);
    memset(memory.host, 0, INDIRECT_TABLES);
    for (unsigned half = 0; half < 2; half++) {
        write_register(VIRTIO_MMIO_DRIVER_FEATURES_SEL, half);
        write_register(VIRTIO_MMIO_DRIVER_FEATURES, features >> 32 * half);
    }
    write_register(VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_FEATURES_OK);
    for (unsigned queue = 0; queue < device->type->queue_count; queue++) {
        write_register(VIRTIO_MMIO_QUEUE_SEL, queue);
        write_register(VIRTIO_MMIO_QUEUE_NUM, driver.size);
        write_register(VIRTIO_MMIO_QUEUE_DESC_LOW, DESCRIPTORS(queue));
        write_register(VIRTIO_MMIO_QUEUE_AVAIL_LOW, AVAILABLE(queue));
        write_register(VIRTIO_MMIO_QUEUE_USED_LOW, USED(queue));
        write_register(VIRTIO_MMIO_QUEUE_READY, 1);
    }
    if (fuzz_below(8) < 7)
        write_register(VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_DRIVER_OK);
}

static struct vring_desc make_buffer(const uint8_t *contents, size_t size, bool writable)
{
    if (driver.next_buffer + size > MEMORY_SIZE - BUFFERS)
        driver.next_buffer = 0;
    uint64_t address = BUFFERS + driver.next_buffer;
    driver.next_buffer += (unsigned)size;
    if (contents)
        memcpy(memory.host + address, contents, size);
    return (struct vring_desc){address, (uint32_t)size, writable ? VRING_DESC_F_WRITE : 0};
}

/* A header in up to two pieces, readable buffers, writable ones, and perhaps one of any kind. */
static unsigned make_chain(struct vring_desc chain[CHAIN_MAX])
{
    uint8_t header[MACHINE_HEADER_MAX];
    unsigned count = 0;
    if (kind->compose && fuzz_below(4) < 3) {
        size_t size = kind->compose(header), split = fuzz_below((unsigned)size + 1);
        chain[count++] = make_buffer(header, split, false);
        chain[count++] = make_buffer(header + split, size - split, false);
    }
    for (unsigned writable = 0; writable < 2; writable++)
        for (unsigned left = fuzz_below(4); left > 0; left--)
            chain[count++] = make_buffer(
                NULL, CHOOSE(1, 512, 4, 20, 44, 45, 1526, 4096, 8192, 32768, 0, 13), writable);
    if (count == 0 || fuzz_below(16) == 15)
        fuzz_bytes(&chain[count++], sizeof(*chain));
    return count;
}

static void store(uint64_t address, uint16_t value)
{
    memcpy(memory.host + address, &value, sizeof(value));
}

static void publish(unsigned queue, const struct vring_desc *chain, unsigned count)
{
    uint16_t *next = &driver.next_descriptor[queue], head = *next;
    for (unsigned i = 0; i < count; i++) {
        struct vring_desc descriptor = chain[i];
        uint64_t address = DESCRIPTORS(queue) + *next * sizeof(descriptor);
        *next = (uint16_t)((*next + 1) % driver.size);
        if (i + 1 < count) {
            descriptor.flags |= VRING_DESC_F_NEXT;
            descriptor.next = *next;
        }
        memcpy(memory.host + address, &descriptor, sizeof(descriptor));
    }
    uint16_t *index = &driver.next_available[queue];
    store(AVAILABLE(queue) + offsetof(struct vring_avail, ring) + 2 * (*index % driver.size), head);
    store(AVAILABLE(queue) + offsetof(struct vring_avail, idx), ++*index);
}

static void offer(void)
{
    struct vring_desc chain[CHAIN_MAX];
    unsigned queue = fuzz_below(device->type->queue_count), count = make_chain(chain);
    if (fuzz_below(2)) {
        uint64_t table = INDIRECT_TABLES + driver.next_table++ % 16 * sizeof(chain);
        for (unsigned i = 0; i + 1 < count; i++) {
            chain[i].flags |= VRING_DESC_F_NEXT;
            chain[i].next = (uint16_t)(i + 1);
        }
        memcpy(memory.host + table, chain, count * sizeof(*chain));
        chain[0] = (struct vring_desc){table, count * sizeof(*chain), VRING_DESC_F_INDIRECT};
        count = 1;
    }
    for (uint64_t copies = CHOOSE(1, 1, 1, 1, 1, 3, 40, 256); copies > 0; copies--)
        publish(queue, chain, count);
    write_register(VIRTIO_MMIO_QUEUE_NOTIFY, queue);
}

static void access_register(void)
{
    uint64_t offset = fuzz_below(8) < 7 ? 4 * fuzz_below(80) : fuzz_number(2) % 0x1000;
    unsigned size = (unsigned)CHOOSE(4, 4, 4, 4, 1, 2, 8, 3);
    if (fuzz_below(2))
        virtio_read(device, offset, size);
    else
        virtio_write(device, offset, size, fuzz_number(CHOOSE(1, 1, 2, 4)));
}

static void scribble(void)
{
    size_t size = 1 + fuzz_below(16);
    fuzz_bytes(memory.host + fuzz_number(2) % (MEMORY_SIZE - size), size);
}

static void drain(void)
{
    virtio_drain(device);
    EXPECT(count_in_flight() == 0);
}

/* A snapshot is as hostile as its guest. False if it is refused, which ends a monitor. */
static bool save_and_restore(void)
{
    uint8_t bytes[STATE_SIZE];
    struct device_state saved = {bytes, sizeof(bytes)};
    drain();
    virtio_state(device, &saved);
    EXPECT(!saved.failed);
    unsigned changes = fuzz_below(4);
    for (unsigned i = 0; i < changes; i++)
        fuzz_bytes(&bytes[fuzz_below((unsigned)saved.position)], 1);

    kind->destroy();
    device = kind->create(&host);
    dirty = 0;
    struct device_state loaded = {bytes, saved.position - (changes == 3 ? fuzz_below(2) : 0),
                                  .loading = true};
    virtio_state(device, &loaded);
    EXPECT(changes > 0 || (!loaded.failed && loaded.position == saved.position));
    return !loaded.failed;
}

void machine_run(const struct machine_device *chosen)
{
    static void (*const steps[])(void) = {offer,     offer,           offer,
                                          take_turn, take_turn,       take_turn,
                                          scribble,  access_register, start_driver};
    if (!memory.host)
        memory.host = fuzz_map(MEMORY_SIZE);
    memset(memory.host, 0, MEMORY_SIZE);
    dirty = 0;
    kind = chosen;
    device = kind->create(&host);
    start_driver();

    bool is_alive = true;
    for (unsigned taken = 0; is_alive && taken < STEPS_MAX && fuzz_left() > 0; taken++) {
        unsigned step = fuzz_below(COUNT(steps) + 4);
        if (step < COUNT(steps))
            steps[step]();
        else if (step == COUNT(steps))
            is_alive = save_and_restore();
        else
            (kind->act_as_host ? kind->act_as_host : access_register)();
    }
    if (is_alive) {
        take_turn();
        drain();
    }
    kind->destroy();
}
