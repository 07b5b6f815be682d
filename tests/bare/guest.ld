/* Lays the bare-metal guest out at 1 MiB. */
ENTRY(enter)
PHDRS { code PT_LOAD; data PT_LOAD; notes PT_NOTE; }
SECTIONS {
    . = 0x100000;
    .text : { *(.text*) *(.rodata*) } :code
    .note : { *(.note.pvh) } :code :notes
    . = ALIGN(4096);
    .data : { *(.data*) } :data
    .bss : { *(.bss*) } :data
    /DISCARD/ : { *(*) }
}
