/* The virtio-mmio transport. Reads guest-controlled register accesses. */
#include "devices/virtio.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>

#define MAGIC 0x74726976 /* "virt", section 4.2.2 */
#define VERSION 2
#define VENDOR 0x5946494a /* "JIFY" */

#define TRANSPORT_FEATURES                                                                         \
    (1ULL << VIRTIO_F_VERSION_1 | 1ULL << VIRTIO_RING_F_INDIRECT_DESC |                            \
     1ULL << VIRTIO_RING_F_EVENT_IDX)

static void forget_driver(struct virtio_device *device)
{
    device->registers = (struct virtio_registers){0};
    for (unsigned i = 0; i < VIRTIO_QUEUES_MAX; i++)
        device->queues[i] = (struct virtqueue){.memory = device->host->memory};
}

void virtio_init(struct virtio_device *device, const struct virtio_type *type,
                 const struct device_host *host, unsigned line)
{
    *device = (struct virtio_device){type, host, {line, false}, TRANSPORT_FEATURES};
    forget_driver(device);
}

static bool is_running(const struct virtio_device *device)
{
    uint32_t needed = VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK;
    uint32_t fatal = VIRTIO_CONFIG_S_FAILED | VIRTIO_CONFIG_S_NEEDS_RESET;
    return (device->registers.status & (needed | fatal)) == needed;
}

static void update_interrupt(struct virtio_device *device)
{
    device_interrupt_set(device->host, &device->interrupt, device->registers.interrupt_status != 0);
}

static struct virtqueue *selected_queue(struct virtio_device *device)
{
    uint32_t index = device->registers.queue_select;
    return index < device->type->queue_count ? &device->queues[index] : NULL;
}

uint64_t virtio_read(struct virtio_device *device, uint64_t offset, unsigned size)
{
    const struct virtio_registers *registers = &device->registers;
    const struct virtqueue *queue = selected_queue(device);
    if (offset >= VIRTIO_MMIO_CONFIG) {
        uint64_t value = 0, position = offset - VIRTIO_MMIO_CONFIG;
        if (position < device->config_size && size <= device->config_size - position)
            memcpy(&value, (const uint8_t *)device->config + position, size);
        return value;
    }
    if (size != sizeof(uint32_t))
        return 0;

    switch (offset) {
    case VIRTIO_MMIO_MAGIC_VALUE:
        return MAGIC;
    case VIRTIO_MMIO_VERSION:
        return VERSION;
    case VIRTIO_MMIO_DEVICE_ID:
        return device->type->id;
    case VIRTIO_MMIO_VENDOR_ID:
        return VENDOR;
    case VIRTIO_MMIO_DEVICE_FEATURES:
        if (registers->device_features_select > 1)
            return 0;
        return (uint32_t)(device->features >> (32 * registers->device_features_select));
    case VIRTIO_MMIO_QUEUE_NUM_MAX:
        return queue ? VIRTQUEUE_SIZE_MAX : 0;
    case VIRTIO_MMIO_QUEUE_READY:
        return queue ? queue->layout.ready : 0;
    case VIRTIO_MMIO_INTERRUPT_STATUS:
        return registers->interrupt_status;
    case VIRTIO_MMIO_STATUS:
        return registers->status;
    case VIRTIO_MMIO_SHM_LEN_LOW:
    case VIRTIO_MMIO_SHM_LEN_HIGH:
    case VIRTIO_MMIO_SHM_BASE_LOW:
    case VIRTIO_MMIO_SHM_BASE_HIGH:
        return UINT32_MAX; /* there is no shared memory region */
    default:
        return 0;
    }
}

static void set_half(uint64_t *field, bool high, uint32_t value)
{
    *field = high ? (uint32_t)*field | (uint64_t)value << 32 : (*field >> 32) << 32 | value;
}

static bool features_are_valid(const struct virtio_device *device)
{
    uint64_t features = device->registers.driver_features;
    return (features & ~device->features) == 0 && (features >> VIRTIO_F_VERSION_1 & 1);
}

static void write_status(struct virtio_device *device, uint32_t status)
{
    struct virtio_registers *registers = &device->registers;
    if (status == 0) {
        /* Requests in flight must end first, and only the event loop can wait for them. */
        registers->resetting = registers->status != 0;
        if (!registers->resetting)
            forget_driver(device);
    } else {
        if (!features_are_valid(device))
            status &= ~(uint32_t)VIRTIO_CONFIG_S_FEATURES_OK;
        registers->status |= status & UINT8_MAX; /* only a reset clears a bit (section 2.1.1) */
    }
    device->host->wake();
}

static void write_queue(struct virtio_device *device, uint64_t offset, uint32_t value)
{
    struct virtqueue *queue = selected_queue(device);
    uint32_t status = device->registers.status;
    if (!queue || !(status & VIRTIO_CONFIG_S_FEATURES_OK))
        return;
    /* A ready queue stays as it was checked. It can be taken back only before the device runs. */
    if (queue->layout.ready &&
        (offset != VIRTIO_MMIO_QUEUE_READY || (status & VIRTIO_CONFIG_S_DRIVER_OK)))
        return;

    struct virtqueue_layout *layout = &queue->layout;
    switch (offset) {
    case VIRTIO_MMIO_QUEUE_NUM:
        layout->size = value;
        break;
    case VIRTIO_MMIO_QUEUE_DESC_LOW:
    case VIRTIO_MMIO_QUEUE_DESC_HIGH:
        set_half(&layout->descriptors, offset == VIRTIO_MMIO_QUEUE_DESC_HIGH, value);
        break;
    case VIRTIO_MMIO_QUEUE_AVAIL_LOW:
    case VIRTIO_MMIO_QUEUE_AVAIL_HIGH:
        set_half(&layout->available, offset == VIRTIO_MMIO_QUEUE_AVAIL_HIGH, value);
        break;
    case VIRTIO_MMIO_QUEUE_USED_LOW:
    case VIRTIO_MMIO_QUEUE_USED_HIGH:
        set_half(&layout->used, offset == VIRTIO_MMIO_QUEUE_USED_HIGH, value);
        break;
    case VIRTIO_MMIO_QUEUE_READY:
        layout->ready = value == 1 && virtqueue_layout_is_valid(queue);
        queue->broken |= value == 1 && !layout->ready;
        queue->features = device->registers.driver_features;
        break;
    default:
        break;
    }
}

void virtio_write(struct virtio_device *device, uint64_t offset, unsigned size, uint64_t value)
{
    struct virtio_registers *registers = &device->registers;
    uint32_t word = (uint32_t)value;
    if (size != sizeof(word) || registers->resetting)
        return;

    switch (offset) {
    case VIRTIO_MMIO_DEVICE_FEATURES_SEL:
        registers->device_features_select = word;
        break;
    case VIRTIO_MMIO_DRIVER_FEATURES_SEL:
        registers->driver_features_select = word;
        break;
    case VIRTIO_MMIO_DRIVER_FEATURES:
        if (registers->driver_features_select <= 1 &&
            !(registers->status & VIRTIO_CONFIG_S_FEATURES_OK))
            set_half(&registers->driver_features, registers->driver_features_select, word);
        break;
    case VIRTIO_MMIO_QUEUE_SEL:
        registers->queue_select = word;
        break;
    case VIRTIO_MMIO_QUEUE_NOTIFY:
        device->host->wake(); /* each turn looks at every queue */
        break;
    case VIRTIO_MMIO_INTERRUPT_ACK:
        registers->interrupt_status &= ~word;
        update_interrupt(device);
        break;
    case VIRTIO_MMIO_STATUS:
        write_status(device, word);
        break;
    default:
        write_queue(device, offset, word);
    }
}

void virtio_watch(struct virtio_device *device, struct device_watches *watches)
{
    if (is_running(device) && device->type->watch)
        device->type->watch(device, watches);
}

static void signal_queues(struct virtio_device *device)
{
    for (unsigned i = 0; i < device->type->queue_count; i++)
        if (virtqueue_wants_interrupt(&device->queues[i]))
            device->registers.interrupt_status |= VIRTIO_MMIO_INT_VRING;
    update_interrupt(device);
}

void virtio_drain(struct virtio_device *device)
{
    if (device->type->drain)
        device->type->drain(device);
    signal_queues(device);
}

static void stop(struct virtio_device *device)
{
    virtio_drain(device);
    if (device->type->reset)
        device->type->reset(device);
}

static void service_queues(struct virtio_device *device)
{
    unsigned count = device->type->queue_count;
    for (unsigned i = 0; i < count; i++)
        device->queues[i].budget = VIRTQUEUE_TURN_BYTES;
    device->type->service(device);

    bool broken = false, unfinished = false;
    for (unsigned i = 0; i < count; i++) {
        broken |= device->queues[i].broken;
        unfinished |= device->queues[i].budget <= 0;
    }
    if (broken) { /* section 2.1.2 */
        device->registers.status |= VIRTIO_CONFIG_S_NEEDS_RESET;
        device->registers.interrupt_status |= VIRTIO_MMIO_INT_CONFIG;
        stop(device);
    } else if (unfinished) {
        device->host->wake();
    }
}

void virtio_service(struct virtio_device *device)
{
    if (device->registers.resetting) {
        stop(device);
        forget_driver(device);
    } else if (is_running(device)) {
        service_queues(device);
    }
    signal_queues(device);
}

void virtio_state(struct virtio_device *device, struct device_state *state)
{
    DEVICE_STATE(state, device->registers);
    if ((device->registers.status & VIRTIO_CONFIG_S_FEATURES_OK) && !features_are_valid(device))
        state->failed = true;
    for (unsigned i = 0; i < device->type->queue_count; i++) {
        virtqueue_state(&device->queues[i], state);
        device->queues[i].features = device->registers.driver_features;
    }
    if (device->type->state && !state->failed)
        device->type->state(device, state);
}
