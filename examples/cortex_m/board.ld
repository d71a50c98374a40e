/* Arm's MPS2 board with a Cortex-M4 (AN386), limited to the memory of a mid-range device. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 1M
    RAM (rw)   : ORIGIN = 0x20000000, LENGTH = 256K
}

ENTRY(reset)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH

    .data : ALIGN(8) { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
    data_image = LOADADDR(.data);
    .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > RAM

    stack_top = ORIGIN(RAM) + LENGTH(RAM);
    stack_limit = stack_top - 8K;
    ASSERT(bss_end <= stack_limit, "the arena does not fit in RAM: export with --budget")
}
