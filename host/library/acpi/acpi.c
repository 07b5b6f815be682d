/* The ACPI tables of a hardware-reduced machine. Sections are those of ACPI 6.4. */
#include "host/library/acpi/acpi.h"

#include <stddef.h>
#include <string.h>

#include "common/wire/layout.h"
#include "host/library/acpi/dsdt.hex" /* dsdt_aml_code, compiled from dsdt.asl */

#define FADT_NO_VGA (1u << 2) /* boot flags, section 5.2.9.3 */
#define FADT_NO_CMOS_CLOCK (1u << 5)
#define FADT_NO_POWER_BUTTON (1u << 4) /* flags, section 5.2.9 */
#define FADT_NO_SLEEP_BUTTON (1u << 5)
#define FADT_HAS_RESET (1u << 10)
#define FADT_HARDWARE_REDUCED (1u << 20)
#define MADT_LOCAL_APIC 0 /* section 5.2.12 */
#define MADT_IO_APIC 1
#define MADT_ENABLED 1
#define SPACE_PORTS 1 /* section 5.2.3.2 */

#pragma pack(push, 1)

struct root_pointer { /* section 5.2.5.3 */
    char signature[8];
    uint8_t checksum;
    char vendor[6];
    uint8_t revision;
    uint32_t rsdt, length;
    uint64_t xsdt;
    uint8_t extended_checksum, reserved[3];
};

struct header { /* section 5.2.6 */
    char signature[4];
    uint32_t length;
    uint8_t revision, checksum;
    char vendor[6], table_id[8];
    uint32_t vendor_revision, creator, creator_revision;
};

struct address {
    uint8_t space, bit_width, bit_offset, access_size;
    uint64_t address;
};

struct xsdt {
    struct header header;
    uint64_t tables[2];
};

struct fadt {
    struct header header;
    uint8_t legacy_hardware[73];
    uint16_t boot_flags;
    uint8_t reserved;
    uint32_t flags;
    struct address reset;
    uint8_t reset_value, arm_flags[2], minor_version;
    uint64_t facs, dsdt;
    struct address legacy_blocks[8], sleep_control, sleep_status;
    char hypervisor[8];
};
_Static_assert(sizeof(struct fadt) == 276, "the size in section 5.2.9");

struct madt {
    struct header header;
    uint32_t local_apic_address, flags;
    struct {
        uint8_t type, length, id, reserved;
        uint32_t address, first_line;
    } io_apic;
    struct local_apic {
        uint8_t type, length, processor, id;
        uint32_t flags;
    } cpus[CONTROL_CPUS_MAX];
};

struct tables {
    struct root_pointer root;
    struct xsdt xsdt;
    struct fadt fadt;
    struct madt madt;
    uint8_t dsdt[sizeof(dsdt_aml_code)];
};

#pragma pack(pop)

#define ADDRESS_OF(table) (LAYOUT_ACPI + offsetof(struct tables, table))

static uint8_t checksum(const void *bytes, size_t size)
{
    uint8_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += ((const uint8_t *)bytes)[i];
    return (uint8_t)-sum;
}

static void seal(struct header *header, const char *signature, uint8_t revision, size_t size)
{
    *header = (struct header){"", (uint32_t)size, revision, 0, "JIFFY ", "JIFFY   "};
    memcpy(header->signature, signature, sizeof(header->signature));
    header->checksum = checksum(header, size);
}

static struct address port(uint16_t number)
{
    return (struct address){SPACE_PORTS, 8, 0, 1, number};
}

void acpi_describe(struct control_start *start)
{
    _Static_assert(sizeof(struct tables) <= sizeof(start->acpi), "the start takes every table");
    struct tables *tables = (struct tables *)start->acpi;
    unsigned cpu_count = start->cpu_count;
    memcpy(tables->dsdt, dsdt_aml_code, sizeof(dsdt_aml_code));

    struct madt *madt = &tables->madt;
    *madt = (struct madt){
        .local_apic_address = LAYOUT_LAPIC,
        .io_apic = {MADT_IO_APIC, sizeof(madt->io_apic), .address = LAYOUT_IOAPIC},
    };
    for (unsigned i = 0; i < cpu_count; i++)
        madt->cpus[i] = (struct local_apic){MADT_LOCAL_APIC, sizeof(*madt->cpus), (uint8_t)i,
                                            (uint8_t)i, MADT_ENABLED};
    seal(&madt->header, "APIC", 5, offsetof(struct madt, cpus) + cpu_count * sizeof(*madt->cpus));

    tables->fadt = (struct fadt){
        .boot_flags = FADT_NO_VGA | FADT_NO_CMOS_CLOCK,
        .flags =
            FADT_HARDWARE_REDUCED | FADT_HAS_RESET | FADT_NO_POWER_BUTTON | FADT_NO_SLEEP_BUTTON,
        .reset = port(LAYOUT_PORT_RESET),
        .reset_value = LAYOUT_RESET_VALUE,
        .minor_version = 4,
        .dsdt = ADDRESS_OF(dsdt),
        .sleep_control = port(LAYOUT_PORT_SLEEP),
        .sleep_status = port(LAYOUT_PORT_SLEEP),
        .hypervisor = "JIFFY",
    };
    seal(&tables->fadt.header, "FACP", 6, sizeof(tables->fadt));

    tables->xsdt = (struct xsdt){.tables = {ADDRESS_OF(fadt), ADDRESS_OF(madt)}};
    seal(&tables->xsdt.header, "XSDT", 1, sizeof(tables->xsdt));

    struct root_pointer *root = &tables->root;
    *root = (struct root_pointer){"RSD PTR ", 0, "JIFFY ", 2, 0, sizeof(*root), ADDRESS_OF(xsdt)};
    root->checksum = checksum(root, offsetof(struct root_pointer, length));
    root->extended_checksum = checksum(root, sizeof(*root));
}
