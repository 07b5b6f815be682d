/*
 * Takes the bare-metal guest from its PVH entry to 64-bit ring 3, the only mode in which a KVM
 * without VT-x or AMD-V runs vector instructions. Bits are as in Intel's SDM, volume 3.
 */
#define MAPPED_GIB 5
#define PAGE_USER_WRITABLE 0x7
#define PAGE_LARGE 0x80
#define CR0_PAGING 0x80000033 /* with protection, and a native FPU */
#define CR4_PAE_SSE 0x620
#define CR4_OSXSAVE 0x40000
#define CPUID_XSAVE_BIT 26
#define XCR0_UP_TO_AVX_512 0xe7
#define MSR_SYSENTER_CS 0x174
#define MSR_EFER 0xc0000080
#define EFER_LONG_MODE 0x100
#define FLAGS_ANY_PORT 0x3002
#define KERNEL_CODE 0x08
#define KERNEL_DATA 0x10
#define TASK 0x18

    .section .note.pvh, "a", @note
    .balign 4
    .long 4, 4, 18
    .asciz "Xen"
    .long enter

    .text
    .code32
    .globl enter
enter:
    lgdt gdt_pointer
    mov $CR4_PAE_SSE, %eax
    mov %eax, %cr4
    mov $top_table, %eax
    mov %eax, %cr3
    mov $MSR_EFER, %ecx
    mov $EFER_LONG_MODE, %eax
    xor %edx, %edx
    wrmsr
    mov $CR0_PAGING, %eax
    mov %eax, %cr0
    ljmp $KERNEL_CODE, $long_mode

    .code64
long_mode:
    mov $KERNEL_DATA, %eax
    mov %eax, %ss
    mov $kernel_stack, %esp

    /* Descriptors split an address, which the linker cannot do. Only its low 16 bits vary. */
    mov $task, %eax
    mov %ax, gdt + TASK + 2
    mov $invalid_opcode, %eax
    mov %ax, invalid_opcode_gate
    mov $read_msr, %eax
    mov %ax, read_msr_gate
    mov $write_msr, %eax
    mov %ax, write_msr_gate
    mov $TASK, %eax
    ltr %ax
    lidt idt_pointer

    mov $1, %eax
    cpuid
    bt $CPUID_XSAVE_BIT, %ecx
    jnc 1f
    mov $CR4_PAE_SSE | CR4_OSXSAVE, %eax
    mov %rax, %cr4
    mov $0xd, %eax
    xor %ecx, %ecx
    cpuid
    and $XCR0_UP_TO_AVX_512, %eax
    mov %eax, enabled_state
    call enable_state

    /* Unlike IRET, KVM can emulate SYSEXIT, and does so where the processor lacks it. */
1:  mov $MSR_SYSENTER_CS, %ecx
    mov $KERNEL_CODE, %eax
    xor %edx, %edx
    wrmsr
    push $FLAGS_ANY_PORT
    popf
    mov $user_stack - 8, %ecx
    mov $serve, %edx
    sysexitq

enable_state:
    mov enabled_state, %eax
    xor %ecx, %ecx
    xor %edx, %edx
    xsetbv
    ret

/* QEMU does not intercept XSETBV, so on an emulated host KVM undoes it at every exit. */
invalid_opcode:
    push %rax
    push %rcx
    push %rdx
    call enable_state
    pop %rdx
    pop %rcx
    pop %rax
    iretq

/* Ring 3 reaches these with INT 4 and INT 5. */
read_msr:
    rdmsr
    iretq
write_msr:
    wrmsr
    iretq

    .data
gdt:
    .quad 0, 0x00af9b000000ffff, 0x00cf93000000ffff
    .quad 0x0000890000000067 | 0x10 << 32, 0      /* the task */
    .quad 0x00affb000000ffff, 0x00cff3000000ffff /* ring 3, where SYSEXIT expects it */
gdt_pointer:
    .word . - gdt - 1
    .quad gdt

/* Any other exception is a triple fault. */
    .balign 16
idt:
    .fill 4 * 16
read_msr_gate:
    .word 0, KERNEL_CODE, 0xee00, 0x10
    .quad 0
write_msr_gate:
    .word 0, KERNEL_CODE, 0xee00, 0x10
    .quad 0
invalid_opcode_gate:
    .word 0, KERNEL_CODE, 0x8e00, 0x10
    .quad 0
idt_pointer:
    .word . - idt - 1
    .quad idt

    .balign 16
task:
    .long 0
    .quad kernel_stack
    .fill 0x68 - 12

    .globl enabled_state
enabled_state:
    .long 0

/* Each address maps to itself. */
    .balign 4096
top_table:
    .quad gib_table + PAGE_USER_WRITABLE
    .balign 4096
gib_table:
    .set gib, 0
    .rept MAPPED_GIB
    .quad large_pages + gib * 4096 + PAGE_USER_WRITABLE
    .set gib, gib + 1
    .endr
    .balign 4096
large_pages:
    .set page, 0
    .rept MAPPED_GIB * 512
    .quad page << 21 | PAGE_LARGE | PAGE_USER_WRITABLE
    .set page, page + 1
    .endr

    .bss
    .balign 16
    .fill 4096
kernel_stack:
    .fill 16384
user_stack:
