/* The ACPI Virtual Machine Generation ID. */
#include "devices/vmgenid.h"

void vmgenid_announce(const struct device_host *host, uint64_t address, unsigned line,
                      const uint8_t id[VMGENID_SIZE])
{
    memcpy(guest_memory_pointer(host->memory, address, VMGENID_SIZE, GUEST_WRITE), id,
           VMGENID_SIZE);
    host->set_interrupt(line, true);
    host->set_interrupt(line, false);
}
