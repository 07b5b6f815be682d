/* What the second vCPU runs, in real mode: the stores of the script in queues.c, for ever. */
#define SCRIPT 0x9000 /* SHARED in queues.c */

    .section .rodata
    .code16
    .globl second_cpu, second_cpu_end
second_cpu:
    xor %ax, %ax
    mov %ax, %ds
    cld
    sti /* no interrupt is routed here, but Bochs lets a guest hold back its host's timer */
1:  mov $SCRIPT, %si
2:  lodsl
    mov %ax, %di
    test %ax, %ax
    jz 1b
    lodsl
    mov %eax, (%di)
    jmp 2b
second_cpu_end:
