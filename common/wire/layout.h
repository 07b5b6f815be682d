/*
 * Where things are in the guest's address space. dsdt.asl and the agent include this too. Snapshots
 * hold guests that have learned the addresses and lines of the devices, so those can never move.
 */
#pragma once

/* Low memory: what a kernel finds at its entry point. */
#define LAYOUT_RESET_FLAG 0x472 /* in the BIOS data area */
#define LAYOUT_GDT 0x500
#define LAYOUT_BOOT_INFO 0x7000
#define LAYOUT_CMDLINE 0x20000
#define LAYOUT_RESERVED 0x9fc00 /* from here to the kernel, nothing is the guest's to use */
#define LAYOUT_ACPI 0xe0000
#define LAYOUT_VMGENID 0xef000
#define LAYOUT_KERNEL 0x100000

/* Devices, in the gap below 4 GiB. Each has one window. */
#define LAYOUT_WINDOW_SIZE 0x1000
#define LAYOUT_RESEED 0xd0000000
#define LAYOUT_VIRTIO(slot) (0xd0001000 + (slot)*LAYOUT_WINDOW_SIZE)
#define LAYOUT_IOAPIC 0xfec00000
#define LAYOUT_LAPIC 0xfee00000
#define LAYOUT_TSS 0xfffbd000 /* three pages that KVM needs on some Intel processors */

#define LAYOUT_SLOT_DISK 0
#define LAYOUT_SLOT_VSOCK 1
#define LAYOUT_SLOT_BALLOON 2
#define LAYOUT_SLOT_NET 3
#define LAYOUT_SLOT_VOLUMES 4
#define LAYOUT_SLOT_COUNT 8

/* Ports. */
#define LAYOUT_PORT_SERIAL 0x3f8
#define LAYOUT_PORT_RESET 0x64 /* the keyboard controller's, which kernels try even before ACPI */
#define LAYOUT_RESET_VALUE 0xfe
#define LAYOUT_PORT_SLEEP 0x600
#define LAYOUT_SLEEP_TYPE_OFF 5

/* Interrupt lines. */
#define LAYOUT_LINE_SERIAL 4
#define LAYOUT_LINE_EVENTS 5
#define LAYOUT_LINE_VIRTIO(slot) (6 + (slot))

/* Each slot's name in ACPI, address and line, written out: iasl miscompiles arithmetic, silently.
 */
#define LAYOUT_SLOTS(X)                                                                            \
    X(DISK, 0, 0xd0001000, 6)                                                                      \
    X(VSCK, 1, 0xd0002000, 7)                                                                      \
    X(BLLN, 2, 0xd0003000, 8)                                                                      \
    X(NETW, 3, 0xd0004000, 9)                                                                      \
    X(VOL0, 4, 0xd0005000, 10)                                                                     \
    X(VOL1, 5, 0xd0006000, 11)                                                                     \
    X(VOL2, 6, 0xd0007000, 12)                                                                     \
    X(VOL3, 7, 0xd0008000, 13)
