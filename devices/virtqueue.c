/* A split virtqueue. Reads guest-controlled bytes, which another vCPU may be rewriting. */
#include "devices/virtqueue.h"

#include <stdatomic.h>

#include "common/bitmap.h"

/* Either ring is: flags, index, one entry for each descriptor, and the other side's event index. */
#define RING_FLAGS 0
#define RING_INDEX 2
#define RING_ENTRIES 4

/* Chains may not add up to more (section 2.7.5.2), and the used ring could not report it. */
#define CHAIN_BYTES_MAX UINT32_MAX

static uint64_t available_entry(uint32_t index)
{
    return RING_ENTRIES + index * sizeof(uint16_t);
}

static uint64_t used_entry(uint32_t index)
{
    return RING_ENTRIES + index * sizeof(struct vring_used_elem);
}

static bool has_feature(const struct virtqueue *queue, unsigned feature)
{
    return queue->features >> feature & 1;
}

static bool area_is_valid(const struct virtqueue *queue, uint64_t address, uint64_t size,
                          unsigned alignment)
{
    return address % alignment == 0 &&
           guest_memory_pointer(queue->memory, address, size, GUEST_READ);
}

bool virtqueue_layout_is_valid(const struct virtqueue *queue)
{
    const struct virtqueue_layout *layout = &queue->layout;
    uint32_t size = layout->size;
    return size > 0 && size <= VIRTQUEUE_SIZE_MAX && (size & (size - 1)) == 0 &&
           area_is_valid(queue, layout->descriptors, size * sizeof(struct vring_desc),
                         VRING_DESC_ALIGN_SIZE) &&
           area_is_valid(queue, layout->available, available_entry(size) + sizeof(uint16_t),
                         VRING_AVAIL_ALIGN_SIZE) &&
           area_is_valid(queue, layout->used, used_entry(size) + sizeof(uint16_t),
                         VRING_USED_ALIGN_SIZE);
}

/* The layout was checked when the queue became ready, so these two cannot fail. */
static uint16_t load_available(const struct virtqueue *queue, uint64_t offset)
{
    _Atomic uint16_t *field = guest_memory_pointer(queue->memory, queue->layout.available + offset,
                                                   sizeof(*field), GUEST_READ);
    return atomic_load_explicit(field, memory_order_acquire);
}

/*
 * The driver must see this before we next read what it has done, which takes a full fence. Its
 * partners are those in Linux's virtqueue_kick_prepare_split and virtqueue_poll.
 */
static void store_used(const struct virtqueue *queue, uint64_t offset, uint16_t value)
{
    _Atomic uint16_t *field = guest_memory_pointer(queue->memory, queue->layout.used + offset,
                                                   sizeof(*field), GUEST_WRITE);
    atomic_store_explicit(field, value, memory_order_release);
    atomic_thread_fence(memory_order_seq_cst);
}

static bool is_live(const struct virtqueue *queue)
{
    return queue->layout.ready && !queue->broken;
}

static uint16_t count_offered(struct virtqueue *queue)
{
    uint16_t count = (uint16_t)(load_available(queue, RING_INDEX) - queue->next_available);
    if (count > queue->layout.size)
        queue->broken = true;
    return queue->broken ? 0 : count;
}

uint16_t virtqueue_count(struct virtqueue *queue)
{
    if (!is_live(queue))
        return 0;
    uint16_t count = count_offered(queue);
    if (!has_feature(queue, VIRTIO_RING_F_EVENT_IDX))
        return count;
    store_used(queue, used_entry(queue->layout.size), (uint16_t)(queue->next_available + count));
    return count_offered(queue); /* the driver may have added one before it saw the request */
}

static struct vring_desc read_descriptor(const uint8_t *table, uint32_t index)
{
    struct vring_desc descriptor;
    memcpy(&descriptor, table + index * sizeof(descriptor), sizeof(descriptor));
    atomic_signal_fence(memory_order_seq_cst); /* the compiler must not read it again */
    return descriptor;
}

static bool add_buffer(const struct virtqueue *queue, struct virtqueue_chain *chain,
                       struct vring_desc descriptor)
{
    bool writable = descriptor.flags & VRING_DESC_F_WRITE;
    if (!writable && chain->writable.count > 0)
        return false;
    if (descriptor.len == 0)
        return true;
    if (descriptor.len > CHAIN_BYTES_MAX - chain->readable.size - chain->writable.size)
        return false;
    void *bytes = guest_memory_pointer(queue->memory, descriptor.addr, descriptor.len,
                                       writable ? GUEST_WRITE : GUEST_READ);
    if (!bytes)
        return false;

    chain->parts[chain->readable.count + chain->writable.count] =
        (struct iovec){bytes, descriptor.len};
    if (writable) {
        chain->writable.count++;
        chain->writable.size += descriptor.len;
    } else {
        chain->readable.count++;
        chain->readable.size += descriptor.len;
    }
    return true;
}

static bool walk_chain(const struct virtqueue *queue, struct virtqueue_chain *chain)
{
    const uint8_t *table =
        guest_memory_pointer(queue->memory, queue->layout.descriptors,
                             queue->layout.size * sizeof(struct vring_desc), GUEST_READ);
    uint32_t table_size = queue->layout.size, index = chain->head;
    bool may_go_indirect = has_feature(queue, VIRTIO_RING_F_INDIRECT_DESC);

    /* The bound on buffers also ends a chain that loops. tests/proofs checks what follows. */
    /*@ loop invariant buffers <= VIRTQUEUE_SIZE_MAX;
        loop invariant table == \null || in_ram(queue->memory, table, 16 * table_size);
        loop invariant chain_is_sound(queue->memory, *chain, buffers);
        loop assigns buffers, table, table_size, index, may_go_indirect, CHAIN_BUFFERS, DIRTY_BITS;
        loop variant VIRTQUEUE_SIZE_MAX - buffers + may_go_indirect; */
    for (unsigned buffers = 0; buffers < VIRTQUEUE_SIZE_MAX && table && index < table_size;) {
        struct vring_desc descriptor = read_descriptor(table, index);
        if (descriptor.flags & VRING_DESC_F_INDIRECT) {
            if (!may_go_indirect || (descriptor.flags & VRING_DESC_F_NEXT) ||
                descriptor.len % sizeof(descriptor) != 0)
                return false;
            may_go_indirect = false;
            table =
                guest_memory_pointer(queue->memory, descriptor.addr, descriptor.len, GUEST_READ);
            table_size = descriptor.len / sizeof(descriptor);
            index = 0;
            continue;
        }
        if (!add_buffer(queue, chain, descriptor))
            return false;
        if (!(descriptor.flags & VRING_DESC_F_NEXT))
            return true;
        index = descriptor.next;
        buffers++;
    }
    return false;
}

bool virtqueue_pop(struct virtqueue *queue, struct virtqueue_chain *chain)
{
    if (!is_live(queue) || queue->budget <= 0 ||
        (count_offered(queue) == 0 && virtqueue_count(queue) == 0))
        return false;

    uint32_t size = queue->layout.size;
    chain->head = load_available(queue, available_entry(queue->next_available % size));
    chain->readable = chain->writable = (struct scatter){chain->parts, 0, 0};
    if (chain->head >= size || bitmap_get(queue->in_flight, chain->head) ||
        !walk_chain(queue, chain)) {
        queue->broken = true;
        return false;
    }
    chain->writable.parts += chain->readable.count;
    bitmap_fill(queue->in_flight, chain->head, chain->head + 1, true);
    queue->next_available++;
    uint64_t bytes = chain->readable.size + chain->writable.size;
    queue->budget -= bytes > VIRTQUEUE_CHAIN_COST ? (int64_t)bytes : VIRTQUEUE_CHAIN_COST;
    return true;
}

void virtqueue_unpop(struct virtqueue *queue, uint16_t head)
{
    bitmap_fill(queue->in_flight, head, head + 1, false);
    queue->next_available--;
}

void virtqueue_push_all(struct virtqueue *queue, const struct vring_used_elem *used, unsigned count)
{
    for (const struct vring_used_elem *entry = used; entry < used + count; entry++) {
        bitmap_fill(queue->in_flight, entry->id, entry->id + 1, false);
        uint64_t address = queue->layout.used + used_entry(queue->next_used++ % queue->layout.size);
        memcpy(guest_memory_pointer(queue->memory, address, sizeof(*entry), GUEST_WRITE), entry,
               sizeof(*entry));
    }
    store_used(queue, RING_INDEX, queue->next_used);
}

void virtqueue_push(struct virtqueue *queue, const struct virtqueue_chain *chain, uint32_t written)
{
    virtqueue_push_all(queue, &(struct vring_used_elem){chain->head, written}, 1);
}

bool virtqueue_wants_interrupt(struct virtqueue *queue)
{
    uint16_t before = queue->signalled_used;
    queue->signalled_used = queue->next_used;
    if (!queue->layout.ready || before == queue->next_used)
        return false;
    if (!has_feature(queue, VIRTIO_RING_F_EVENT_IDX))
        return !(load_available(queue, RING_FLAGS) & VRING_AVAIL_F_NO_INTERRUPT);
    uint16_t event = load_available(queue, available_entry(queue->layout.size));
    return vring_need_event(event, queue->next_used, before);
}

void virtqueue_state(struct virtqueue *queue, struct device_state *state)
{
    DEVICE_STATE(state, queue->layout);
    DEVICE_STATE(state, queue->next_available);
    DEVICE_STATE(state, queue->next_used);
    DEVICE_STATE(state, queue->signalled_used);
    if (queue->layout.ready && !virtqueue_layout_is_valid(queue))
        state->failed = true;
}
