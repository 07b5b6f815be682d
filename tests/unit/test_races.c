/* Tests the virtqueue against a driver on a second thread, as a second vCPU would be. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "tests/unit/driver.h"

#define SIZE 8
#define DATA 0x100000
#define OUTCOMES_WANTED 200000 /* of each kind */
#define HANDOVERS 20000

static struct virtio_device device;
static struct virtqueue *const queue = &device.queues[0];
static struct virtqueue_chain chain;
static struct vring *const ring = &driver.rings[0];
static _Atomic bool is_over;

static void leave_alone(struct virtio_device *unused)
{
    (void)unused;
}

static pthread_t start(void *(*other_side)(void *))
{
    static const struct virtio_type type = {.id = 1, .queue_count = 1, .service = leave_alone};
    pthread_t thread;
    virtio_init(&device, &type, &rig.host, RIG_LINE);
    driver_start(&device, DRIVER_MODERN, SIZE);
    ring->desc[0] = (struct vring_desc){DATA, 512, VRING_DESC_F_WRITE};
    is_over = false;
    assert_int_equal(pthread_create(&thread, NULL, other_side, NULL), 0);
    return thread;
}

/* Each field is spoilt and mended in turn. On one processor, only a yield shows each state. */
static void *rewrite(void *unused)
{
    volatile struct vring_desc *descriptor = &ring->desc[0];
    for (unsigned step = 0; !is_over; step++) {
        descriptor->addr = step % 6 == 1 ? RIG_MEMORY_SIZE - 1 : DATA;
        descriptor->len = step % 6 == 3 ? UINT32_MAX : 512;
        descriptor->flags = VRING_DESC_F_WRITE | (step % 6 == 5 ? VRING_DESC_F_NEXT : 0);
        if (step % 1021 == 0)
            sched_yield();
    }
    return unused;
}

TEST(a_chain_that_is_being_rewritten_is_sound_or_refused)
{
    pthread_t thread = start(rewrite);
    unsigned served = 0, refused = 0;
    while (served < OUTCOMES_WANTED || refused < OUTCOMES_WANTED) {
        ring->avail->idx = (uint16_t)(queue->next_available + 1);
        queue->budget = VIRTQUEUE_TURN_BYTES;
        queue->broken = false;
        if (!virtqueue_pop(queue, &chain)) {
            refused++;
            continue;
        }
        for (size_t i = 0; i < chain.writable.count; i++) {
            assert_ptr_equal(chain.parts[i].iov_base, rig_at(DATA));
            assert_int_equal(chain.parts[i].iov_len, 512);
        }
        virtqueue_push(queue, &chain, 0);
        served++;
    }
    is_over = true;
    pthread_join(thread, NULL);
}

static _Atomic unsigned notifications;

/* As Linux does: it publishes, fences, and notifies only if the device has asked for that. */
static void *offer_one_at_a_time(void *unused)
{
    volatile uint16_t *offered = &ring->avail->idx, *used = &ring->used->idx;
    for (unsigned i = 0; i < HANDOVERS; i++) {
        *offered = (uint16_t)(i + 1);
        atomic_thread_fence(memory_order_seq_cst);
        uint16_t wanted = *(volatile uint16_t *)&ring->used->ring[SIZE];
        notifications += vring_need_event(wanted, (uint16_t)(i + 1), (uint16_t)i);
        for (unsigned spins = 1; *used != (uint16_t)(i + 1); spins++)
            if (spins % 256 == 0)
                sched_yield();
    }
    return unused;
}

/* A notification that is lost leaves both sides waiting, until the rig's alarm. */
TEST(a_device_that_finds_its_queue_empty_is_notified_of_the_next_chain)
{
    pthread_t thread = start(offer_one_at_a_time);
    for (unsigned taken = 0; taken < HANDOVERS;) {
        unsigned seen = notifications;
        queue->budget = VIRTQUEUE_TURN_BYTES;
        if (virtqueue_pop(queue, &chain)) {
            virtqueue_push(queue, &chain, 0);
            taken++;
            continue;
        }
        while (notifications == seen)
            sched_yield();
    }
    pthread_join(thread, NULL);
    assert_false(queue->broken);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_chain_that_is_being_rewritten_is_sound_or_refused),
        RIG_TEST(a_device_that_finds_its_queue_empty_is_notified_of_the_next_chain),
    };
    return cmocka_run_group_tests_name("races", tests, NULL, NULL);
}
