/* Loads an ELF kernel for PVH, or a bzImage. Reads a kernel file, which may be hostile. */
#include "vmm/boot/loader.h"

#include <asm/bootparam.h>
#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "common/wire/layout.h"

#define TRUNCATED "it is truncated"
#define TOO_LARGE "it does not fit into the guest's memory"

#define MEMORY_RAM 1 /* ACPI 6.4, chapter 15 */
#define MEMORY_RESERVED 2
#define RANGES_MAX 4

/* The PVH boot protocol: docs/misc/pvh.pandoc and arch-x86/hvm/start_info.h in Xen. */
#define PVH_MAGIC 0x336ec578
#define PVH_NOTE_ENTRY 18
#define PVH_NOTES_MAX 256

struct memory_range {
    uint64_t address, size;
    uint32_t type, reserved;
};

struct pvh_start_info {
    uint32_t magic, version, flags, module_count;
    uint64_t modules, cmdline, root_pointer, ranges;
    uint32_t range_count, reserved;
    /* What the addresses above point to. */
    struct {
        uint64_t address, size, cmdline, reserved;
    } initrd;
    struct memory_range range_table[RANGES_MAX];
};

/* The Linux boot protocol: Documentation/arch/x86/boot.rst. */
#define BZIMAGE_MAGIC 0x53726448 /* "HdrS" */
#define BZIMAGE_VERSION_MIN 0x20a
#define BZIMAGE_SECTOR 512
#define BZIMAGE_PARAGRAPH 16
#define BZIMAGE_UNKNOWN_LOADER 0xff

struct load {
    const struct guest_memory *memory;
    int kernel, initrd;
    uint32_t entry;
    uint64_t kernel_end;
    uint64_t initrd_address, initrd_size;
    bool has_io_error;
};

const char loader_unreadable[] = "it cannot be read";

static uint64_t measure(struct load *load, int fd)
{
    off_t size = lseek(fd, 0, SEEK_END);
    load->has_io_error |= size < 0;
    return (uint64_t)size;
}

static bool read_at(struct load *load, int fd, void *bytes, uint64_t size, uint64_t offset)
{
    if (offset > INT64_MAX - size)
        return false;
    for (uint64_t done = 0; done < size;) {
        ssize_t count = pread(fd, (uint8_t *)bytes + done, size - done, (off_t)(offset + done));
        load->has_io_error |= count < 0;
        if (count <= 0)
            return false;
        done += (uint64_t)count;
    }
    return true;
}

static const char *copy_in(struct load *load, int fd, uint64_t offset, uint64_t size,
                           uint64_t address)
{
    void *place = guest_memory_pointer(load->memory, address, size, GUEST_WRITE);
    if (!place)
        return TOO_LARGE;
    return read_at(load, fd, place, size, offset) ? NULL : TRUNCATED;
}

static const char *reserve_kernel(struct load *load, uint64_t address, uint64_t size)
{
    if (address < LAYOUT_KERNEL || address >= GUEST_GAP_START)
        return "it asks to be loaded outside the range from 1 MiB to 3 GiB";
    if (!guest_memory_pointer(load->memory, address, size, GUEST_READ))
        return TOO_LARGE;
    if (address + size > load->kernel_end)
        load->kernel_end = address + size;
    return NULL;
}

/* As high as it may go, out of the way of a kernel that unpacks itself. */
static const char *load_initrd(struct load *load, uint64_t limit)
{
    load->initrd_size = load->initrd < 0 ? 0 : measure(load, load->initrd);
    if (load->initrd_size == 0)
        return NULL;
    uint64_t top = guest_memory_below_gap(load->memory);
    top = top < limit ? top : limit;
    load->initrd_address = (top - load->initrd_size) & ~(uint64_t)(GUEST_PAGE_SIZE - 1);
    if (load->initrd_size > top || load->initrd_address < load->kernel_end)
        return "it does not fit into the guest's memory together with its initrd";
    return copy_in(load, load->initrd, 0, load->initrd_size, load->initrd_address)
               ? "its initrd cannot be read"
               : NULL;
}

static uint32_t describe_memory(const struct guest_memory *memory, struct memory_range *ranges)
{
    uint64_t low = guest_memory_below_gap(memory);
    ranges[0] = (struct memory_range){0, LAYOUT_RESERVED, MEMORY_RAM};
    ranges[1] =
        (struct memory_range){LAYOUT_RESERVED, LAYOUT_KERNEL - LAYOUT_RESERVED, MEMORY_RESERVED};
    ranges[2] = (struct memory_range){LAYOUT_KERNEL, low - LAYOUT_KERNEL, MEMORY_RAM};
    ranges[3] = (struct memory_range){GUEST_GAP_END, memory->size - low, MEMORY_RAM};
    return memory->size > low ? RANGES_MAX : RANGES_MAX - 1;
}

static void place(const struct load *load, uint64_t address, const void *bytes, size_t size)
{
    memcpy(guest_memory_pointer(load->memory, address, size, GUEST_WRITE), bytes, size);
}

static uint64_t padded(uint32_t size)
{
    return ((uint64_t)size + 3) / 4 * 4;
}

static void find_pvh_entry(struct load *load, const Elf64_Phdr *segment)
{
    uint64_t position = 0;
    for (unsigned i = 0; i < PVH_NOTES_MAX && position < segment->p_filesz; i++) {
        struct {
            Elf64_Nhdr header;
            char name[4];
            uint32_t entry;
        } note;
        if (!read_at(load, load->kernel, &note, sizeof(note), segment->p_offset + position))
            return;
        if (note.header.n_type == PVH_NOTE_ENTRY && note.header.n_namesz == sizeof(note.name) &&
            note.header.n_descsz >= sizeof(note.entry) &&
            memcmp(note.name, "Xen", sizeof(note.name)) == 0)
            load->entry = note.entry;
        position +=
            sizeof(note.header) + padded(note.header.n_namesz) + padded(note.header.n_descsz);
    }
}

static const char *load_segments(struct load *load, const Elf64_Ehdr *header)
{
    for (unsigned i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        if (!read_at(load, load->kernel, &segment, sizeof(segment),
                     header->e_phoff + i * sizeof(segment)))
            return TRUNCATED;
        if (segment.p_type == PT_NOTE)
            find_pvh_entry(load, &segment);
        if (segment.p_type != PT_LOAD || segment.p_memsz == 0)
            continue;
        if (segment.p_filesz > segment.p_memsz)
            return "one of its segments is malformed";
        const char *problem = reserve_kernel(load, segment.p_paddr, segment.p_memsz);
        if (problem || (problem = copy_in(load, load->kernel, segment.p_offset, segment.p_filesz,
                                          segment.p_paddr)))
            return problem;
    }
    if (load->entry < LAYOUT_KERNEL || load->entry >= load->kernel_end)
        return "it has no PVH entry point (CONFIG_PVH)";
    return NULL;
}

static const char *load_elf(struct load *load, const Elf64_Ehdr *header)
{
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_X86_64 ||
        header->e_phentsize != sizeof(Elf64_Phdr) || header->e_phnum > UINT8_MAX)
        return "it is an ELF file, but not an x86-64 kernel";
    const char *problem = load_segments(load, header);
    if (problem || (problem = load_initrd(load, GUEST_GAP_START)))
        return problem;

    struct pvh_start_info info = {
        .magic = PVH_MAGIC,
        .version = 1,
        .module_count = load->initrd_size > 0,
        .modules = LAYOUT_BOOT_INFO + offsetof(struct pvh_start_info, initrd),
        .cmdline = LAYOUT_CMDLINE,
        .root_pointer = LAYOUT_ACPI,
        .ranges = LAYOUT_BOOT_INFO + offsetof(struct pvh_start_info, range_table),
        .initrd = {load->initrd_address, load->initrd_size},
    };
    info.range_count = describe_memory(load->memory, info.range_table);
    place(load, LAYOUT_BOOT_INFO, &info, sizeof(info));
    return NULL;
}

static const char *load_bzimage(struct load *load, const struct setup_header *header)
{
    if (header->version < BZIMAGE_VERSION_MIN || !(header->loadflags & LOADED_HIGH))
        return "it is a bzImage from before Linux 2.6.31";
    uint64_t start = ((header->setup_sects ? header->setup_sects : 4) + 1ULL) * BZIMAGE_SECTOR;
    uint64_t file_size = measure(load, load->kernel);
    /* The stated size is rounded up. */
    if (file_size <= start ||
        file_size - start + BZIMAGE_PARAGRAPH <= (uint64_t)header->syssize * BZIMAGE_PARAGRAPH)
        return TRUNCATED;
    const char *problem;
    if ((problem = reserve_kernel(load, LAYOUT_KERNEL, file_size - start)) ||
        (problem = reserve_kernel(load, header->pref_address, header->init_size)) ||
        (problem = copy_in(load, load->kernel, start, file_size - start, LAYOUT_KERNEL)) ||
        (problem = load_initrd(load, header->initrd_addr_max + 1ULL)))
        return problem;

    struct boot_params parameters = {.hdr = *header, .acpi_rsdp_addr = LAYOUT_ACPI};
    parameters.hdr.type_of_loader = BZIMAGE_UNKNOWN_LOADER;
    parameters.hdr.code32_start = load->entry = LAYOUT_KERNEL;
    parameters.hdr.cmd_line_ptr = LAYOUT_CMDLINE;
    parameters.hdr.ramdisk_image = (uint32_t)load->initrd_address;
    parameters.hdr.ramdisk_size = (uint32_t)load->initrd_size;
    struct memory_range ranges[RANGES_MAX];
    parameters.e820_entries = (uint8_t)describe_memory(load->memory, ranges);
    for (unsigned i = 0; i < parameters.e820_entries; i++)
        parameters.e820_table[i] =
            (struct boot_e820_entry){ranges[i].address, ranges[i].size, ranges[i].type};
    place(load, LAYOUT_BOOT_INFO, &parameters, sizeof(parameters));
    return NULL;
}

const char *loader_load(const struct guest_memory *memory, int kernel, int initrd,
                        const char *cmdline, uint32_t *entry)
{
    struct load load = {memory, kernel, initrd};
    Elf64_Ehdr elf;
    struct setup_header bzimage;
    const char *problem = "it is neither an ELF file nor a bzImage";
    if (read_at(&load, kernel, &elf, sizeof(elf), 0) && memcmp(elf.e_ident, ELFMAG, SELFMAG) == 0)
        problem = load_elf(&load, &elf);
    else if (read_at(&load, kernel, &bzimage, sizeof(bzimage), offsetof(struct boot_params, hdr)) &&
             bzimage.header == BZIMAGE_MAGIC)
        problem = load_bzimage(&load, &bzimage);
    place(&load, LAYOUT_CMDLINE, cmdline, strlen(cmdline) + 1);
    *entry = load.entry;
    return load.has_io_error ? loader_unreadable : problem;
}
