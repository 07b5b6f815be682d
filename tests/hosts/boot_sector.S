/* Takes a test host from the BIOS to a kernel that is already in memory, as pvh.py describes. */
#define HANDOVER 0x100000 /* the kernel's entry point, and 8 bytes on, its start info */
#define PORT_A20 0x92
#define CODE 0x08
#define DATA 0x10

    .code16
    cli
    xor %ax, %ax
    mov %ax, %ds
    mov $2, %al
    out %al, $PORT_A20
    lgdt gdt_pointer
    mov $1, %eax /* protected mode */
    mov %eax, %cr0
    ljmp $CODE, $protected

    .code32
protected:
    mov $DATA, %eax
    mov %eax, %ds
    mov %eax, %es
    mov %eax, %ss
    mov $HANDOVER + 8, %ebx
    jmp *HANDOVER

gdt:
    .quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff
gdt_pointer:
    .word . - gdt - 1
    .long gdt

    .org 510
    .word 0xaa55
