/* The event loop, on the first thread. It does all of the devices' I/O. */
#include "vmm/loop.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "vmm/board.h"
#include "vmm/memory/growth.h"
#include "vmm/report.h"
#include "vmm/vm.h"

bool loop_turn(int control)
{
    static struct device_watches watches;
    short control_events = 0, wake_events = 0, growth_events = 0;
    watches.count = 0;
    device_watch(&watches, control, POLLIN, &control_events);
    device_watch(&watches, board.wake_fd, POLLIN, &wake_events);
    device_watch(&watches, growth_timer, POLLIN, &growth_events);
    board_lock();
    serial_watch(&board.serial, &watches);
    for (unsigned i = 0; i < LAYOUT_SLOT_COUNT; i++)
        virtio_watch(board.slots[i], &watches);
    board_unlock();

    int ready = ppoll(watches.polled, watches.count, NULL, NULL);
    report_unless(ready >= 0 || errno == EINTR, "wait for events");
    for (unsigned i = 0; i < watches.count; i++)
        *watches.results[i] = watches.polled[i].revents;
    if (wake_events)
        eventfd_read(board.wake_fd, &(eventfd_t){0});
    if (growth_events)
        growth_follow(&vm_memory);

    board_lock();
    if (reseed_is_acknowledged(&board.reseed))
        board.vsock->holding = board.net->holding = false;
    serial_service(&board.serial);
    for (unsigned i = 0; i < LAYOUT_SLOT_COUNT; i++)
        virtio_service(board.slots[i]);
    board_unlock();
    pthread_cond_broadcast(&board.serviced);
    if (board.net->lost)
        report_fatal(CONTROL_LINK_LOST, 0, "its link is gone");
    return control_events != 0;
}

void loop_drain(void)
{
    board_lock();
    for (unsigned i = 0; i < LAYOUT_SLOT_COUNT; i++)
        virtio_drain(board.slots[i]);
    board_unlock();
}
