/* Takes a guest's accesses to their devices. Reads guest-controlled addresses and values. */
#include "vmm/bus.h"

#include "vmm/board.h"
#include "vmm/vm.h"

#define SLEEP_ENABLE (1u << 5) /* ACPI 6.4, section 4.8.3.7 */
#define SLEEP_TYPE_SHIFT 2
#define RESET_FLAG_WARM 0x1234

static void write_virtio(struct virtio_device *device, uint64_t offset, unsigned size,
                         uint64_t value)
{
    virtio_write(device, offset, size, value);
    while (device->registers.resetting) { /* drivers take a reset for done when the write returns */
        board_wake();
        pthread_cond_wait(&board.serviced, &board.lock);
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

    board_lock();
    if (slot < LAYOUT_SLOT_COUNT && is_write)
        write_virtio(board.slots[slot], offset, size, value);
    else if (slot < LAYOUT_SLOT_COUNT)
        value = virtio_read(board.slots[slot], offset, size);
    else if (window == LAYOUT_RESEED && is_write)
        reseed_write(&board.reseed, offset, size, value);
    else if (window == LAYOUT_RESEED)
        value = reseed_read(&board.reseed, offset, size);
    board_unlock();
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
        board_lock();
        if (is_write)
            serial_write(&board.serial, serial_offset, *data);
        else
            *data = serial_read(&board.serial, serial_offset);
        board_unlock();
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
