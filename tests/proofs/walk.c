/*
 * The proof of the descriptor walk: the contracts, and then the shipped source.
 *
 * The guest's memory has no contents here. Every read of it may give any value, which covers a
 * second vCPU, so the bodies of read_descriptor and of the two atomic accesses are assumed. The
 * dirty bits are an allocation of their own that no function here reads, so a variable stands in.
 */
#include <stdatomic.h>

#include "devices/virtqueue.h"

int DIRTY_BITS;
/*@ predicate has_dirty_bits(struct guest_memory *memory) = \true; */
#include "tests/proofs/memory.h"

/*@ requires \valid_read((uint8_t *)field + (0 .. 1));
    terminates \true;
    assigns \nothing; */
uint16_t load_from_guest(const uint16_t *field);

/*@ requires \valid((uint8_t *)field + (0 .. 1));
    terminates \true;
    assigns \nothing; */
void store_to_guest(uint16_t *field, uint16_t value);

#undef atomic_load_explicit
#undef atomic_store_explicit
#undef atomic_thread_fence
#define atomic_load_explicit(field, order) load_from_guest(field)
#define atomic_store_explicit(field, value, order) store_to_guest(field, value)
#define atomic_thread_fence(order) (void)0

/*@ requires \valid_read(table + (16 * index .. 16 * index + 15));
    terminates \true;
    assigns \nothing; */
static struct vring_desc read_descriptor(const uint8_t *table, uint32_t index);

#define CHAIN_BUFFERS                                                                              \
    chain->parts[0..(VIRTQUEUE_SIZE_MAX - 1)], chain->readable.count, chain->readable.size,        \
        chain->writable.count, chain->writable.size

/*@
predicate queue_is_sound(struct virtqueue *queue) =
    \valid_read(queue) && memory_is_sound(queue->memory);

predicate layout_is_sound(struct virtqueue *queue) =
    0 < queue->layout.size <= VIRTQUEUE_SIZE_MAX &&
    is_ram(queue->memory->size, queue->layout.descriptors, 16 * queue->layout.size) &&
    is_ram(queue->memory->size, queue->layout.available, 6 + 2 * queue->layout.size) &&
    is_ram(queue->memory->size, queue->layout.used, 6 + 8 * queue->layout.size);

// It has at most `most` buffers, each in RAM and none empty, and its size fits 32 bits.
predicate chain_is_sound(struct guest_memory *memory, struct virtqueue_chain chain, integer most) =
    chain.readable.count + chain.writable.count <= most &&
    chain.readable.size + chain.writable.size <= UINT32_MAX &&
    \forall integer i; 0 <= i < chain.readable.count + chain.writable.count ==>
        chain.parts[i].iov_len > 0 &&
        in_ram(memory, (uint8_t *)chain.parts[i].iov_base, chain.parts[i].iov_len);
*/

/*@ terminates \true;
    assigns \nothing;
    ensures \result == 4 + 2 * index; */
static uint64_t available_entry(uint32_t index);

/*@ terminates \true;
    assigns \nothing;
    ensures \result == 4 + 8 * index; */
static uint64_t used_entry(uint32_t index);

/*@ requires \valid_read(queue) && feature < 64;
    terminates \true;
    assigns \nothing; */
static bool has_feature(const struct virtqueue *queue, unsigned feature);

/*@ requires queue_is_sound(queue) && alignment > 0;
    terminates \true;
    assigns DIRTY_BITS;
    ensures \result != 0 ==> is_ram(queue->memory->size, address, size); */
static bool area_is_valid(const struct virtqueue *queue, uint64_t address, uint64_t size,
                          unsigned alignment);

/*@ requires queue_is_sound(queue);
    terminates \true;
    assigns DIRTY_BITS;
    ensures \result != 0 ==> layout_is_sound(queue); */
bool virtqueue_layout_is_valid(const struct virtqueue *queue);

/*@ requires queue_is_sound(queue) && layout_is_sound(queue);
    requires offset <= 4 + 2 * queue->layout.size;
    terminates \true;
    assigns DIRTY_BITS; */
static uint16_t load_available(const struct virtqueue *queue, uint64_t offset);

/*@ requires queue_is_sound(queue) && layout_is_sound(queue);
    requires offset <= 4 + 8 * queue->layout.size;
    terminates \true;
    assigns DIRTY_BITS; */
static void store_used(const struct virtqueue *queue, uint64_t offset, uint16_t value);

/*@ requires queue_is_sound(queue) && \valid(chain);
    requires chain_is_sound(queue->memory, *chain, VIRTQUEUE_SIZE_MAX - 1);
    terminates \true;
    assigns CHAIN_BUFFERS, DIRTY_BITS;
    ensures chain_is_sound(queue->memory, *chain,
                           \old(chain->readable.count + chain->writable.count) + 1); */
static bool add_buffer(const struct virtqueue *queue, struct virtqueue_chain *chain,
                       struct vring_desc descriptor);

/*@ requires queue_is_sound(queue) && layout_is_sound(queue) && \valid(chain);
    requires chain_is_sound(queue->memory, *chain, 0);
    terminates \true;
    assigns CHAIN_BUFFERS, DIRTY_BITS;
    ensures chain_is_sound(queue->memory, *chain, VIRTQUEUE_SIZE_MAX); */
static bool walk_chain(const struct virtqueue *queue, struct virtqueue_chain *chain);

#include "devices/virtqueue.c"
