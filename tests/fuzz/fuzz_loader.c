/* The kernel loader. The input is two bytes of choices, and then the kernel's file. */
#include <stdlib.h>
#include <unistd.h>

#include "common/wire/layout.h"
#include "tests/fuzz/fuzz.h"
#include "vmm/boot/loader.h"

void fuzz_one(void)
{
    static uint64_t dirty[GUEST_GAP_END / GUEST_PAGE_SIZE / 64];
    uint64_t size = CHOOSE(2 << 20, 64 << 20, GUEST_GAP_START, GUEST_GAP_START + (1 << 20));
    struct guest_memory memory = {fuzz_map(size), size, dirty};
    uint64_t initrd_size = CHOOSE(0, 1, 5000, (1 << 20) - 4096, GUEST_GAP_END);
    int initrd = initrd_size > 0 ? fuzz_file("", 0) : -1;
    EXPECT(initrd < 0 || ftruncate(initrd, (off_t)initrd_size) == 0);
    size_t kernel_size = fuzz_left();
    void *bytes = fuzz_copy(kernel_size);
    int kernel = fuzz_file(bytes, kernel_size);

    uint32_t entry;
    if (!loader_load(&memory, kernel, initrd, "quiet", &entry)) {
        EXPECT(entry >= LAYOUT_KERNEL && guest_memory_pointer(&memory, entry, 1, GUEST_READ));
        EXPECT(memory.host[LAYOUT_CMDLINE] == 'q' && memory.host[LAYOUT_ACPI] == 0);
    }
    close(kernel);
    close(initrd);
    free(bytes);
    fuzz_unmap(memory.host, size);
}
