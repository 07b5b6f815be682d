/* The machine's devices as ACPI describes them. The C preprocessor runs first, then iasl. */
#include "common/wire/layout.h"

#define VIRTIO_DEVICE(name, slot, address, line)                                                   \
    Device (name) {                                                                                \
        Name (_HID, "LNRO0005")                                                                    \
        Name (_UID, slot)                                                                          \
        Name (_CCA, 1)                                                                             \
        Name (_CRS, ResourceTemplate () {                                                          \
            Memory32Fixed (ReadWrite, address, LAYOUT_WINDOW_SIZE)                                 \
            Interrupt (ResourceConsumer, Level, ActiveHigh, Exclusive) { line }                    \
        })                                                                                         \
    }

DefinitionBlock ("", "DSDT", 2, "JIFFY", "JIFFY", 1) {
    Name (_S5, Package () { LAYOUT_SLEEP_TYPE_OFF, 0 })

    Scope (\_SB) {
        Device (COM1) {
            Name (_HID, EisaId ("PNP0501"))
            Name (_UID, 0)
            Name (_CRS, ResourceTemplate () {
                IO (Decode16, LAYOUT_PORT_SERIAL, LAYOUT_PORT_SERIAL, 1, 8)
                Interrupt (ResourceConsumer, Edge, ActiveHigh, Exclusive) { LAYOUT_LINE_SERIAL }
            })
        }

        LAYOUT_SLOTS(VIRTIO_DEVICE)

        Device (VGEN) {
            Name (_HID, "JIFY0001")
            Name (_CID, "VM_Gen_Counter")
            Name (_DDN, "VM_Gen_Counter")
            Name (ADDR, Package () { LAYOUT_VMGENID, 0 })
        }

        /* The generic event device, whose only event is a new generation. */
        Device (EVNT) {
            Name (_HID, "ACPI0013")
            Name (_CRS, ResourceTemplate () {
                Interrupt (ResourceConsumer, Edge, ActiveHigh, Exclusive) { LAYOUT_LINE_EVENTS }
            })
            Method (_EVT, 1) {
                If (Arg0 == LAYOUT_LINE_EVENTS) {
                    Notify (\_SB.VGEN, 0x80)
                }
            }
        }
    }
}
