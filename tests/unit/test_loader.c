/* Tests loading ELF kernels and bzImages: whole, truncated and malformed. */
#include <asm/bootparam.h>
#include <elf.h>
#include <unistd.h>

#include "common/bitmap.h"
#include "common/wire/layout.h"
#include "tests/unit/rig.h"
#include "vmm/boot/loader.h"

#define LOAD_ADDRESS 0x200000
#define NO_INITRD (-1)

/* struct hvm_start_info in Xen's start_info.h. */
struct start_info {
    uint32_t magic, version, flags, module_count;
    uint64_t modules, cmdline, root_pointer, ranges;
    uint32_t range_count;
};

struct note {
    Elf64_Nhdr header;
    char name[4];
    uint32_t value;
};

static struct elf {
    Elf64_Ehdr header;
    Elf64_Phdr notes, code;
    struct note other, pvh;
    char text[16];
} elf;

static struct {
    struct boot_params setup; /* eight sectors */
    char text[64];
} bzimage;

static struct setup_header *const setup = &bzimage.setup.hdr;
static uint32_t entry;

static void make_elf(void)
{
    elf = (struct elf){
        {ELFMAG "\2\1\1", ET_EXEC, EM_X86_64, .e_phoff = offsetof(struct elf, notes),
         .e_phentsize = sizeof(Elf64_Phdr), .e_phnum = 2},
        {PT_NOTE, .p_offset = offsetof(struct elf, other), .p_filesz = 2 * sizeof(struct note)},
        {PT_LOAD, .p_offset = offsetof(struct elf, text), .p_paddr = LOAD_ADDRESS,
         .p_filesz = sizeof(elf.text), .p_memsz = GUEST_PAGE_SIZE},
        {{4, 4, 18}, "GNU", 1},
        {{4, 4, 18}, "Xen", LOAD_ADDRESS + 4},
        "kernel",
    };
}

static void make_bzimage(void)
{
    *setup = (struct setup_header){.setup_sects = 7,
                                   .syssize = sizeof(bzimage.text) / 16,
                                   .version = 0x20f,
                                   .loadflags = LOADED_HIGH,
                                   .initrd_addr_max = INT32_MAX,
                                   .pref_address = LOAD_ADDRESS,
                                   .init_size = 1 << 20};
    memcpy(&setup->header, "HdrS", sizeof(setup->header));
    memcpy(bzimage.text, "kernel", sizeof("kernel"));
}

/* Returns the problem, or an empty string. */
static const char *load(const void *kernel, size_t size, int initrd)
{
    int fd = rig_file(kernel, size);
    const char *problem = loader_load(&rig.memory, fd, initrd, "quiet", &entry);
    close(fd);
    return problem ? problem : "";
}

#define LOAD(kernel, initrd) load(&(kernel), sizeof(kernel), initrd)

/* Makes a good kernel, changes it, and expects a complaint with the word in it. */
#define ASSERT_REFUSED(kernel, change, word)                                                       \
    (make_##kernel(), (change), assert_non_null(strstr(LOAD(kernel, NO_INITRD), word)))

static int initrd_of_size(off_t size)
{
    int fd = rig_file("initrd", sizeof("initrd"));
    assert_int_equal(ftruncate(fd, size), 0);
    return fd;
}

TEST(an_elf_kernel_finds_its_command_line_initrd_and_memory)
{
    make_elf();
    assert_string_equal(LOAD(elf, initrd_of_size(100)), "");
    assert_int_equal(entry, LOAD_ADDRESS + 4);
    assert_string_equal(rig_at(LOAD_ADDRESS), "kernel");

    const struct start_info *info = rig_at(LAYOUT_BOOT_INFO);
    const uint64_t *module = rig_at(info->modules), *ranges = rig_at(info->ranges);
    assert_int_equal(info->magic, 0x336ec578);
    assert_string_equal(rig_at(info->cmdline), "quiet");
    assert_int_equal(info->module_count, 1);
    assert_string_equal(rig_at(module[0]), "initrd");
    assert_int_equal(module[1], 100);
    assert_int_equal(info->range_count, 3);
    assert_int_equal(ranges[6] + ranges[7], RIG_MEMORY_SIZE);
}

TEST(a_bzimage_finds_its_command_line_and_an_initrd_below_its_limit)
{
    make_bzimage();
    setup->initrd_addr_max = 0x37ffff;
    assert_string_equal(LOAD(bzimage, initrd_of_size(100)), "");
    const struct boot_params *found = rig_at(LAYOUT_BOOT_INFO);
    assert_string_equal(rig_at(entry), "kernel");
    assert_string_equal(rig_at(found->hdr.cmd_line_ptr), "quiet");
    assert_int_equal(found->hdr.ramdisk_image, 0x37f000);
    assert_string_equal(rig_at(found->hdr.ramdisk_image), "initrd");
    assert_int_equal(found->hdr.ramdisk_size, 100);
    assert_int_equal(found->acpi_rsdp_addr, LAYOUT_ACPI);
}

TEST(the_memory_map_skips_the_gap)
{
    make_bzimage();
    rig.memory.size = GUEST_GAP_END; /* of which only the start is touched */
    assert_string_equal(LOAD(bzimage, NO_INITRD), "");
    const struct boot_params *found = rig_at(LAYOUT_BOOT_INFO);
    assert_int_equal(found->e820_entries, 4);
    assert_int_equal(found->e820_table[2].addr + found->e820_table[2].size, GUEST_GAP_START);
    assert_int_equal(found->e820_table[3].addr, GUEST_GAP_END);
    assert_int_equal(found->e820_table[3].size, GUEST_GAP_END - GUEST_GAP_START);
}

TEST(every_truncation_is_refused)
{
    make_elf();
    for (size_t size = 0; size < sizeof(elf); size++)
        assert_string_not_equal(load(&elf, size, NO_INITRD), "");
    make_bzimage();
    for (size_t size = 0; size < sizeof(bzimage); size += 16) /* the unit of its stated size */
        assert_string_not_equal(load(&bzimage, size, NO_INITRD), "");
}

TEST(a_malformed_elf_kernel_is_refused_with_the_reason)
{
    ASSERT_REFUSED(elf, elf.header.e_ident[0] = 0, "neither");
    ASSERT_REFUSED(elf, elf.header.e_machine = EM_AARCH64, "x86-64");
    ASSERT_REFUSED(elf, elf.header.e_ident[EI_CLASS] = ELFCLASS32, "x86-64");
    ASSERT_REFUSED(elf, elf.header.e_phoff = UINT64_MAX, "truncated");
    ASSERT_REFUSED(elf, elf.code.p_offset = UINT64_MAX, "truncated");
    ASSERT_REFUSED(elf, elf.code.p_memsz = 1, "malformed");
    ASSERT_REFUSED(elf, elf.code.p_memsz = UINT64_MAX, "fit");
    ASSERT_REFUSED(elf, elf.code.p_paddr = RIG_MEMORY_SIZE - 16, "fit");
    ASSERT_REFUSED(elf, elf.code.p_paddr = LAYOUT_ACPI, "outside");
    ASSERT_REFUSED(elf, elf.code.p_paddr = GUEST_GAP_END, "outside");
    ASSERT_REFUSED(elf, elf.pvh.header.n_type = 1, "PVH");
    ASSERT_REFUSED(elf, elf.pvh.header.n_descsz = 0, "PVH");
    ASSERT_REFUSED(elf, elf.pvh.value = RIG_MEMORY_SIZE, "PVH");
    ASSERT_REFUSED(elf, elf.other.header.n_descsz = UINT32_MAX, "PVH");
}

TEST(a_malformed_bzimage_is_refused_with_the_reason)
{
    ASSERT_REFUSED(bzimage, setup->version = 0x209, "before");
    ASSERT_REFUSED(bzimage, setup->loadflags = 0, "before");
    ASSERT_REFUSED(bzimage, setup->setup_sects = UINT8_MAX, "truncated");
    ASSERT_REFUSED(bzimage, setup->init_size = UINT32_MAX, "fit");
    ASSERT_REFUSED(bzimage, setup->pref_address = UINT64_MAX, "outside");
}

TEST(an_initrd_must_fit_above_the_unpacked_kernel)
{
    make_bzimage();
    off_t room = RIG_MEMORY_SIZE - LOAD_ADDRESS - setup->init_size;
    assert_string_equal(LOAD(bzimage, initrd_of_size(room)), "");
    assert_non_null(strstr(LOAD(bzimage, initrd_of_size(room + 1)), "fit"));
    assert_non_null(strstr(LOAD(bzimage, initrd_of_size(RIG_MEMORY_SIZE + 1)), "fit"));
}

TEST(a_failed_read_is_told_from_an_offset_beyond_any_file)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_ptr_equal(loader_load(&rig.memory, ends[0], NO_INITRD, "", &entry), loader_unreadable);
    make_elf();
    assert_ptr_equal(LOAD(elf, ends[0]), loader_unreadable);
    ASSERT_REFUSED(elf, elf.header.e_phoff = INT64_MAX, "truncated");
}

TEST(an_empty_initrd_counts_as_none)
{
    make_elf();
    assert_string_equal(LOAD(elf, initrd_of_size(0)), "");
    assert_int_equal(((struct start_info *)rig_at(LAYOUT_BOOT_INFO))->module_count, 0);
}

TEST(no_flipped_bit_lets_a_kernel_into_low_memory)
{
    make_elf();
    for (size_t bit = 0; bit < sizeof(elf) * 8; bit++) {
        ((uint8_t *)&elf)[bit / 8] ^= 1 << bit % 8;
        LOAD(elf, NO_INITRD);
        ((uint8_t *)&elf)[bit / 8] ^= 1 << bit % 8;
    }
    for (uint64_t address = 0; address < LAYOUT_KERNEL; address += GUEST_PAGE_SIZE) {
        assert_int_equal(bitmap_get(rig.memory.dirty, address / GUEST_PAGE_SIZE),
                         address == LAYOUT_BOOT_INFO || address == LAYOUT_CMDLINE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(an_elf_kernel_finds_its_command_line_initrd_and_memory),
        RIG_TEST(a_bzimage_finds_its_command_line_and_an_initrd_below_its_limit),
        RIG_TEST(the_memory_map_skips_the_gap),
        RIG_TEST(every_truncation_is_refused),
        RIG_TEST(a_malformed_elf_kernel_is_refused_with_the_reason),
        RIG_TEST(a_malformed_bzimage_is_refused_with_the_reason),
        RIG_TEST(an_initrd_must_fit_above_the_unpacked_kernel),
        RIG_TEST(a_failed_read_is_told_from_an_offset_beyond_any_file),
        RIG_TEST(an_empty_initrd_counts_as_none),
        RIG_TEST(no_flipped_bit_lets_a_kernel_into_low_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
