/* A guest's virtio driver for the unit tests. */
#include "tests/unit/driver.h"

#define TURNS_MAX 1000

struct driver driver;

uint32_t driver_read(unsigned offset)
{
    return (uint32_t)virtio_read(driver.device, offset, sizeof(uint32_t));
}

void driver_write(unsigned offset, uint32_t value)
{
    virtio_write(driver.device, offset, sizeof(value), value);
}

static void add_status(uint32_t bits)
{
    driver_write(VIRTIO_MMIO_STATUS, driver_read(VIRTIO_MMIO_STATUS) | bits);
}

bool driver_negotiate(struct virtio_device *device, uint64_t features)
{
    driver = (struct driver){device, features};
    driver_write(VIRTIO_MMIO_STATUS, 0);
    driver_settle();
    add_status(VIRTIO_CONFIG_S_ACKNOWLEDGE | VIRTIO_CONFIG_S_DRIVER);
    for (unsigned half = 0; half < 2; half++) {
        driver_write(VIRTIO_MMIO_DRIVER_FEATURES_SEL, half);
        driver_write(VIRTIO_MMIO_DRIVER_FEATURES, (uint32_t)(features >> 32 * half));
    }
    add_status(VIRTIO_CONFIG_S_FEATURES_OK);
    return driver_read(VIRTIO_MMIO_STATUS) & VIRTIO_CONFIG_S_FEATURES_OK;
}

static void write_address(unsigned offset, uint64_t address)
{
    driver_write(offset, (uint32_t)address);
    driver_write(offset + sizeof(uint32_t), (uint32_t)(address >> 32));
}

void driver_set_queue(unsigned queue, struct virtqueue_layout layout)
{
    driver_write(VIRTIO_MMIO_QUEUE_SEL, queue);
    driver_write(VIRTIO_MMIO_QUEUE_NUM, layout.size);
    write_address(VIRTIO_MMIO_QUEUE_DESC_LOW, layout.descriptors);
    write_address(VIRTIO_MMIO_QUEUE_AVAIL_LOW, layout.available);
    write_address(VIRTIO_MMIO_QUEUE_USED_LOW, layout.used);
    driver_write(VIRTIO_MMIO_QUEUE_READY, 1);
}

void driver_add_queue(unsigned queue, unsigned size)
{
    struct virtqueue_layout layout = {.size = size};
    layout.descriptors = rig_allocate(GUEST_PAGE_SIZE);
    layout.available = rig_allocate(GUEST_PAGE_SIZE);
    layout.used = rig_allocate(GUEST_PAGE_SIZE);
    driver.rings[queue] = (struct vring){size, rig_at(layout.descriptors), rig_at(layout.available),
                                         rig_at(layout.used)};
    driver_set_queue(queue, layout);
    assert_int_equal(driver_read(VIRTIO_MMIO_QUEUE_READY), 1);
}

void driver_start(struct virtio_device *device, uint64_t features, unsigned size)
{
    assert_true(driver_negotiate(device, features));
    for (unsigned queue = 0; queue < device->type->queue_count; queue++)
        driver_add_queue(queue, size);
    add_status(VIRTIO_CONFIG_S_DRIVER_OK);
    driver_settle();
}

void driver_publish(unsigned queue, uint16_t head)
{
    struct vring *ring = &driver.rings[queue];
    uint16_t before = ring->avail->idx++;
    ring->avail->ring[before % ring->num] = head;
    if (!(driver.features & FEATURE(VIRTIO_RING_F_EVENT_IDX)) ||
        vring_need_event(vring_avail_event(ring), ring->avail->idx, before))
        driver_write(VIRTIO_MMIO_QUEUE_NOTIFY, queue);
}

uint16_t driver_offer(unsigned queue, const struct driver_buffer *buffers, size_t count)
{
    struct vring *ring = &driver.rings[queue];
    uint16_t *next = &driver.next_descriptor[queue], head = *next;
    for (size_t i = 0; i < count; i++) {
        struct vring_desc *descriptor = &ring->desc[*next];
        *next = (*next + 1) % ring->num;
        uint16_t flags = (buffers[i].writable ? VRING_DESC_F_WRITE : 0) |
                         (i + 1 < count ? VRING_DESC_F_NEXT : 0);
        *descriptor = (struct vring_desc){buffers[i].address, buffers[i].size, flags, *next};
    }
    driver_publish(queue, head);
    return head;
}

bool driver_take(unsigned queue, struct vring_used_elem *used)
{
    struct vring *ring = &driver.rings[queue];
    *used = (struct vring_used_elem){0};
    if (ring->used->idx == driver.next_used[queue])
        return false;
    *used = ring->used->ring[driver.next_used[queue]++ % ring->num];
    vring_used_event(ring) = driver.next_used[queue];
    return true;
}

bool driver_turn(int timeout_ms)
{
    static struct device_watches watches;
    watches.count = 0;
    virtio_watch(driver.device, &watches);
    if (rig_poll(&watches, rig.woken ? 0 : timeout_ms) == 0 && !rig.woken)
        return false;
    rig.woken = false;
    virtio_service(driver.device);
    return true;
}

void driver_settle(void)
{
    for (unsigned turns = 0; driver_turn(0); turns++)
        assert_true(turns < TURNS_MAX);
}

bool driver_needs_reset(void)
{
    driver_settle();
    return driver_read(VIRTIO_MMIO_STATUS) & VIRTIO_CONFIG_S_NEEDS_RESET;
}
