"""Lays a kernel out in memory for its PVH entry point, which boot_sector.S then jumps to.

That spares Bochs a minute of reading and unpacking it. The structures are those of Xen's
public/arch-x86/hvm/start_info.h.
"""

import struct

HANDOVER = 1 << 20
INITRD = 128 << 20
LOW_MEMORY_END = 0x9F000
FIRMWARE_TABLES_SIZE = 1 << 20  # at the top of memory

LOADED, NOTES = 1, 4  # types of an ELF file's segments
ENTRY_NOTE = struct.pack("<I4s", 18, b"Xen")  # its type and its name, which its value follows
START_INFO = struct.Struct("<4I4Q2I")
MODULE = struct.Struct("<4Q")
MEMORY_RANGE = struct.Struct("<2Q2I")
START_MAGIC, START_VERSION, RAM = 0x336EC578, 1, 1


def segments(elf, wanted):
    """The physical address and the bytes of each."""
    (table,) = struct.unpack_from("<Q", elf, 32)
    size, count = struct.unpack_from("<HH", elf, 54)
    for index in range(count):
        kind, _, offset, _, address, length = struct.unpack_from("<2I4Q", elf, table + index * size)
        if kind == wanted:
            yield address, elf[offset : offset + length]


def make_handover(elf, initrd, command_line, memory_size):
    notes = b"".join(contents for _, contents in segments(elf, NOTES))
    entry = notes.partition(ENTRY_NOTE)[2][:4].ljust(8, b"\0")
    ranges = [(0, LOW_MEMORY_END), (HANDOVER, memory_size - FIRMWARE_TABLES_SIZE - HANDOVER)]
    module_at = HANDOVER + len(entry) + START_INFO.size
    ranges_at = module_at + MODULE.size
    text_at = ranges_at + len(ranges) * MEMORY_RANGE.size
    addresses = (module_at, text_at, 0, ranges_at)  # the kernel finds the ACPI tables itself
    return b"".join(
        [
            entry,
            START_INFO.pack(START_MAGIC, START_VERSION, 0, 1, *addresses, len(ranges), 0),
            MODULE.pack(INITRD, len(initrd), 0, 0),
            *(MEMORY_RANGE.pack(start, size, RAM, 0) for start, size in ranges),
            command_line.encode() + b"\0",
        ]
    )


def lay_out(elf, initrd, command_line, memory_size):
    """What memory is to hold from HANDOVER on."""
    image = bytearray(make_handover(elf, initrd, command_line, memory_size))
    for address, contents in [*sorted(segments(elf, LOADED)), (INITRD, initrd)]:
        image += bytes(address - HANDOVER - len(image)) + contents
    return image
