/* The machine's devices. Reads guest-controlled addresses and values, and hands them on. */
#include "vmm/bus.h"

#include <linux/virtio_ids.h>
#include <linux/virtio_mmio.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "common/wire/layout.h"
#include "devices/balloon.h"
#include "devices/block.h"
#include "devices/net.h"
#include "devices/reseed.h"
#include "devices/vmgenid.h"
#include "devices/vsock.h"
#include "vmm/report.h"
#include "vmm/vm.h"

#define SLEEP_ENABLE (1u << 5) /* ACPI 6.4, section 4.8.3.7 */
#define SLEEP_TYPE_SHIFT 2
#define RESET_FLAG_WARM 0x1234

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t serviced = PTHREAD_COND_INITIALIZER;
static int wake_fd;
static bool wake_wanted;

static struct serial serial;
static struct reseed reseed;
static struct vsock *vsock;
static struct net *net;
static struct virtio_device *slots[LAYOUT_SLOT_COUNT];

void bus_wake(void)
{
    report_unless(eventfd_write(wake_fd, 1) == 0, "wake its event loop");
}

/* Put off until the lock is free, or the event loop would wake only to wait for it. */
static void want_wake(void)
{
    wake_wanted = true;
}

static void unlock(void)
{
    bool wanted = wake_wanted;
    wake_wanted = false;
    pthread_mutex_unlock(&lock);
    if (wanted)
        bus_wake();
}

static const struct device_host host = {&vm_memory, vm_set_interrupt, want_wake};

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
    slots[slot] = allocate(disk->size > 0 ? sizeof(struct block) : sizeof(struct virtio_device));
    if (disk->size > 0)
        block_init((struct block *)slots[slot], &host, LAYOUT_LINE_VIRTIO(slot), disk, true);
    else
        virtio_init(slots[slot], &empty, &host, LAYOUT_LINE_VIRTIO(slot));
}

void bus_init(struct disk *root, struct disk volumes[CONTROL_VOLUMES_MAX], int console, int link)
{
    wake_fd = eventfd(0, EFD_NONBLOCK);
    report_unless(wake_fd >= 0, "create an eventfd");
    serial_init(&serial, &host, LAYOUT_LINE_SERIAL, console);
    reseed.host = &host;

    vsock = allocate(sizeof(*vsock));
    vsock_init(vsock, &host, LAYOUT_LINE_VIRTIO(LAYOUT_SLOT_VSOCK));
    slots[LAYOUT_SLOT_VSOCK] = &vsock->device;

    struct balloon *balloon = allocate(sizeof(*balloon));
    balloon_init(balloon, &host, LAYOUT_LINE_VIRTIO(LAYOUT_SLOT_BALLOON));
    slots[LAYOUT_SLOT_BALLOON] = &balloon->device;

    net = allocate(sizeof(*net));
    net_init(net, &host, LAYOUT_LINE_VIRTIO(LAYOUT_SLOT_NET), link);
    slots[LAYOUT_SLOT_NET] = &net->device;

    _Static_assert(LAYOUT_SLOT_VOLUMES + CONTROL_VOLUMES_MAX == LAYOUT_SLOT_COUNT, "a slot each");
    fill_disk_slot(LAYOUT_SLOT_DISK, root);
    for (unsigned i = 0; i < CONTROL_VOLUMES_MAX; i++)
        fill_disk_slot(LAYOUT_SLOT_VOLUMES + i, &volumes[i]);
}

void bus_add_doorbells(void)
{
    for (unsigned i = 0; i < LAYOUT_SLOT_COUNT; i++)
        if (slots[i]->type->id == VIRTIO_ID_BLOCK || i == LAYOUT_SLOT_VSOCK ||
            (i == LAYOUT_SLOT_NET && net->link >= 0))
            vm_add_doorbell(LAYOUT_VIRTIO(i) + VIRTIO_MMIO_QUEUE_NOTIFY, wake_fd);
}

static void write_virtio(struct virtio_device *device, uint64_t offset, unsigned size,
                         uint64_t value)
{
    virtio_write(device, offset, size, value);
    while (device->registers.resetting) { /* drivers take a reset for done when the write returns */
        bus_wake();
        pthread_cond_wait(&serviced, &lock);
    }
}

void bus_access_memory(uint64_t address, uint8_t *data, unsigned size, bool is_write)
{
    uint64_t value = is_write ? 0 : UINT64_MAX; /* what an empty bus reads as */
    uint64_t offset = address % LAYOUT_WINDOW_SIZE, window = address - offset;
    uint64_t slot = (window - LAYOUT_VIRTIO(0)) / LAYOUT_WINDOW_SIZE;
    if (size > sizeof(value))
        return;
    if (is_write)
        memcpy(&value, data, size);

    pthread_mutex_lock(&lock);
    if (slot < LAYOUT_SLOT_COUNT && is_write)
        write_virtio(slots[slot], offset, size, value);
    else if (slot < LAYOUT_SLOT_COUNT)
        value = virtio_read(slots[slot], offset, size);
    else if (window == LAYOUT_RESEED && is_write)
        reseed_write(&reseed, offset, size, value);
    else if (window == LAYOUT_RESEED)
        value = reseed_read(&reseed, offset, size);
    unlock();
    memcpy(data, &value, size);
}

/* With reboot=panic_warm, Linux asks for a warm start only after a panic. */
static enum control_outcome reason_for_reset(void)
{
    uint16_t flag;
    memcpy(&flag, guest_memory_pointer(&vm_memory, LAYOUT_RESET_FLAG, sizeof(flag), GUEST_READ),
           sizeof(flag));
    return flag == RESET_FLAG_WARM ? CONTROL_PANIC : CONTROL_REBOOT;
}

enum control_outcome bus_access_port(uint16_t port, uint8_t *data, unsigned size, bool is_write)
{
    unsigned serial_offset = (unsigned)port - LAYOUT_PORT_SERIAL;
    if (serial_offset < SERIAL_PORT_COUNT && size == 1) {
        pthread_mutex_lock(&lock);
        if (is_write)
            serial_write(&serial, serial_offset, *data);
        else
            *data = serial_read(&serial, serial_offset);
        unlock();
    } else if (!is_write) {
        /* Before a reset, Linux polls the keyboard controller until it is idle. */
        memset(data, port == LAYOUT_PORT_RESET || port == LAYOUT_PORT_SLEEP ? 0 : UINT8_MAX, size);
    } else if (port == LAYOUT_PORT_RESET && *data == LAYOUT_RESET_VALUE) {
        return reason_for_reset();
    } else if (port == LAYOUT_PORT_SLEEP &&
               *data == (SLEEP_ENABLE | LAYOUT_SLEEP_TYPE_OFF << SLEEP_TYPE_SHIFT)) {
        return CONTROL_POWER_OFF;
    }
    return CONTROL_DONE;
}

bool bus_turn(int control)
{
    static struct device_watches watches;
    short control_events = 0, wake_events = 0;
    watches.count = 0;
    device_watch(&watches, control, POLLIN, &control_events);
    device_watch(&watches, wake_fd, POLLIN, &wake_events);
    pthread_mutex_lock(&lock);
    serial_watch(&serial, &watches);
    for (unsigned i = 0; i < LAYOUT_SLOT_COUNT; i++)
        virtio_watch(slots[i], &watches);
    unlock();

    ppoll(watches.polled, watches.count, NULL, NULL);
    for (unsigned i = 0; i < watches.count; i++)
        *watches.results[i] = watches.polled[i].revents;
    if (wake_events)
        eventfd_read(wake_fd, &(eventfd_t){0});

    pthread_mutex_lock(&lock);
    if (reseed_is_acknowledged(&reseed))
        vsock->holding = net->holding = false;
    serial_service(&serial);
    for (unsigned i = 0; i < LAYOUT_SLOT_COUNT; i++)
        virtio_service(slots[i]);
    unlock();
    pthread_cond_broadcast(&serviced);
    if (net->lost)
        report_fatal(CONTROL_LINK_LOST, 0, "its link is gone");
    return control_events != 0;
}

void bus_drain(void)
{
    pthread_mutex_lock(&lock);
    for (unsigned i = 0; i < LAYOUT_SLOT_COUNT; i++)
        virtio_drain(slots[i]);
    unlock();
}

void bus_reseed(const struct control_request *request, bool gated)
{
    _Static_assert(sizeof(request->seed) == RESEED_SEED_SIZE, "the device takes the whole seed");
    _Static_assert(sizeof(request->vmgenid) == VMGENID_SIZE, "the device takes the whole id");
    pthread_mutex_lock(&lock);
    reseed_offer(&reseed, request->seed);
    vmgenid_announce(&host, LAYOUT_VMGENID, LAYOUT_LINE_EVENTS, request->vmgenid);
    if (net->link >= 0 && reseed.link == 0)
        reseed.link = reseed.generation;
    vsock->holding = net->holding = gated;
    unlock();
}

bool bus_is_gated(void)
{
    return vsock->holding; /* which no other thread touches */
}

void bus_add_connection(bool listening, uint32_t port, int fd)
{
    pthread_mutex_lock(&lock);
    if (listening ? vsock_listen(vsock, port, fd) : vsock_connect(vsock, port, fd))
        want_wake();
    unlock();
}

bool bus_console_is_sending(void)
{
    pthread_mutex_lock(&lock);
    bool sending = serial_is_sending(&serial);
    unlock();
    return sending;
}

size_t bus_recent_console(char text[SERIAL_OUTPUT_SIZE])
{
    pthread_mutex_lock(&lock);
    size_t size = serial_recent_output(&serial, text);
    unlock();
    return size;
}

/* Interrupt lines are not saved: the first turn raises again whichever is due. */
void bus_state(struct device_state *state)
{
    serial_state(&serial, state);
    reseed_state(&reseed, state);
    /* It ends after the last slot that has a driver, or after the three that every state has. */
    unsigned count = LAYOUT_SLOT_COUNT;
    while (!state->loading && count > LAYOUT_SLOT_NET && slots[count - 1]->registers.status == 0)
        count--;
    for (unsigned i = 0; i < count && (i < LAYOUT_SLOT_NET || state->position < state->size); i++)
        virtio_state(slots[i], state);
}
