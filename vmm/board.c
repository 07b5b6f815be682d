/* The machine's devices, the one lock that covers them, and their saved state. */
#include "vmm/board.h"

#include <linux/virtio_config.h>
#include <linux/virtio_ids.h>
#include <linux/virtio_mmio.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "devices/block.h"
#include "devices/vmgenid.h"
#include "vmm/report.h"
#include "vmm/vm.h"

#define CHECK_SLOT(name, slot, address, line)                                                      \
    _Static_assert((address) == LAYOUT_VIRTIO(slot) && (line) == LAYOUT_LINE_VIRTIO(slot), #name);
LAYOUT_SLOTS(CHECK_SLOT)

struct board board = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static bool wake_wanted;

void board_wake(void)
{
    report_unless(eventfd_write(board.wake_fd, 1) == 0, "wake its event loop");
}

/* Put off until the lock is free, or the event loop would wake only to wait for it. */
static void want_wake(void)
{
    wake_wanted = true;
}

void board_lock(void)
{
    pthread_mutex_lock(&board.lock);
}

void board_unlock(void)
{
    bool wanted = wake_wanted;
    wake_wanted = false;
    pthread_mutex_unlock(&board.lock);
    if (wanted)
        board_wake();
}

static const struct device_host host = {&vm_memory, vm_set_interrupt, want_wake, report_unless};

static void *allocate(size_t size)
{
    void *device = calloc(1, size);
    report_unless(device != NULL, "allocate a device");
    return device;
}

static void do_nothing(struct virtio_device *device)
{
    (void)device;
}

static void fill_disk_slot(unsigned slot, struct disk *disk)
{
    static const struct virtio_type empty = {.id = 0, .service = do_nothing};
    board.slots[slot] =
        allocate(disk->size > 0 ? sizeof(struct block) : sizeof(struct virtio_device));
    if (disk->size > 0)
        block_init((struct block *)board.slots[slot], &host, LAYOUT_LINE_VIRTIO(slot), disk, true);
    else
        virtio_init(board.slots[slot], &empty, &host, LAYOUT_LINE_VIRTIO(slot));
}

void board_init(struct disk *root, struct disk volumes[CONTROL_VOLUMES_MAX], int console, int link)
{
    board.wake_fd = eventfd(0, EFD_NONBLOCK);
    report_unless(board.wake_fd >= 0, "create an eventfd");
    serial_init(&board.serial, &host, LAYOUT_LINE_SERIAL, console);
    board.reseed.host = &host;

    board.vsock = allocate(sizeof(*board.vsock));
    vsock_init(board.vsock, &host, LAYOUT_LINE_VIRTIO(LAYOUT_SLOT_VSOCK));
    board.slots[LAYOUT_SLOT_VSOCK] = &board.vsock->device;

    board.balloon = allocate(sizeof(*board.balloon));
    balloon_init(board.balloon, &host, LAYOUT_LINE_VIRTIO(LAYOUT_SLOT_BALLOON));
    board.slots[LAYOUT_SLOT_BALLOON] = &board.balloon->device;

    board.net = allocate(sizeof(*board.net));
    net_init(board.net, &host, LAYOUT_LINE_VIRTIO(LAYOUT_SLOT_NET), link);
    board.slots[LAYOUT_SLOT_NET] = &board.net->device;

    _Static_assert(LAYOUT_SLOT_VOLUMES + CONTROL_VOLUMES_MAX == LAYOUT_SLOT_COUNT, "a slot each");
    fill_disk_slot(LAYOUT_SLOT_DISK, root);
    for (unsigned i = 0; i < CONTROL_VOLUMES_MAX; i++)
        fill_disk_slot(LAYOUT_SLOT_VOLUMES + i, &volumes[i]);
}

void board_add_doorbells(void)
{
    for (unsigned i = 0; i < LAYOUT_SLOT_COUNT; i++)
        if (board.slots[i]->type->id == VIRTIO_ID_BLOCK || i == LAYOUT_SLOT_VSOCK ||
            (i == LAYOUT_SLOT_NET && board.net->link >= 0))
            vm_add_doorbell(LAYOUT_VIRTIO(i) + VIRTIO_MMIO_QUEUE_NOTIFY, board.wake_fd);
}

void board_reseed(const struct control_request *request, bool gated)
{
    _Static_assert(sizeof(request->seed) == RESEED_SEED_SIZE, "the device takes the whole seed");
    _Static_assert(sizeof(request->vmgenid) == VMGENID_SIZE, "the device takes the whole id");
    board_lock();
    reseed_offer(&board.reseed, request->seed);
    vmgenid_announce(&host, LAYOUT_VMGENID, LAYOUT_LINE_EVENTS, request->vmgenid);
    if (board.net->link >= 0 && board.reseed.link == 0)
        board.reseed.link = board.reseed.generation;
    board.vsock->holding = board.net->holding = gated;
    board_unlock();
}

bool board_is_gated(void)
{
    return board.vsock->holding; /* which no other thread touches */
}

void board_add_connection(bool listening, uint32_t port, int fd)
{
    board_lock();
    if (listening ? vsock_listen(board.vsock, port, fd) : vsock_connect(board.vsock, port, fd))
        want_wake();
    board_unlock();
}

bool board_console_is_sending(void)
{
    board_lock();
    bool sending = serial_is_sending(&board.serial);
    board_unlock();
    return sending;
}

size_t board_recent_console(char text[SERIAL_OUTPUT_SIZE])
{
    board_lock();
    size_t size = serial_recent_output(&board.serial, text);
    board_unlock();
    return size;
}

void board_reset(void)
{
    for (unsigned i = 0; i < LAYOUT_SLOT_COUNT; i++) {
        board.slots[i]->registers.resetting = true;
        virtio_service(board.slots[i]);
    }
    for (unsigned i = 0; i < board.vsock->stream_count; i++)
        vsock_stream_close(&board.vsock->streams[i]);
    device_interrupt_set(&host, &board.serial.interrupt, false);
    serial_init(&board.serial, &host, LAYOUT_LINE_SERIAL, board.serial.fd);
    board.reseed.link = 0;
}

/* A saved state ends after the last slot that has a driver, but holds all before the network's. */
static unsigned count_slots_to_save(void)
{
    unsigned count = LAYOUT_SLOT_COUNT;
    while (count > LAYOUT_SLOT_NET &&
           !(board.slots[count - 1]->registers.status & VIRTIO_CONFIG_S_DRIVER))
        count--;
    return count;
}

/* Interrupt lines are not saved: the first turn raises again whichever is due. */
void board_state(struct device_state *state)
{
    serial_state(&board.serial, state);
    reseed_state(&board.reseed, state);
    unsigned count = state->loading ? LAYOUT_SLOT_COUNT : count_slots_to_save();
    for (unsigned i = 0; i < count; i++) {
        bool is_left_out = state->loading && i >= LAYOUT_SLOT_NET && state->position == state->size;
        if (!is_left_out)
            virtio_state(board.slots[i], state);
    }
}
