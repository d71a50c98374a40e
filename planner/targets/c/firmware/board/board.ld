/* Any of the emulated boards. The defaults are those of the MPS2 with a Cortex-M4 (AN386). For
 * another, define these symbols with --defsym, before -T. */
board_fpga = DEFINED(board_fpga) ? board_fpga : 0x40028000;

MEMORY {
    BOOT (rx)  : ORIGIN = DEFINED(boot_origin) ? boot_origin : 0, LENGTH = 4K
    FLASH (rx) : ORIGIN = DEFINED(flash_origin) ? flash_origin : 0x21000000,
                 LENGTH = DEFINED(flash_length) ? flash_length : 16M
    RAM (rw)   : ORIGIN = DEFINED(ram_origin) ? ram_origin : 0x20000000,
                 LENGTH = DEFINED(ram_length) ? ram_length : 4M
}

ENTRY(reset)

SECTIONS {
    .vectors : { KEEP(*(.vectors)) } > BOOT
    .text : { *(.text*) *(.rodata*) *(.srodata*) *(.data.rel.ro*) *(.got*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH

    /* The stack is lowest, so that it can't grow into the data. */
    .stack (NOLOAD) : {
        stack_limit = .; . += 64K; stack_top = .;
        low_guard = .; . += 256; low_guard_end = .;
    } > RAM
    .data : ALIGN(16) { data_start = .; *(.data*) *(.sdata*) data_end = .; } > RAM AT > FLASH
    data_image = LOADADDR(.data);
    /* Some C libraries keep errno for each thread. */
    .tbss (NOLOAD) : { bss_start = .; tls_start = .; *(.tbss*) } > RAM
    .bss (NOLOAD) : {
        . += SIZEOF(.tbss); *(.sbss*) *(.bss*) *(COMMON) bss_end = .;
        . = ALIGN(4); high_guard = .; . += 256; high_guard_end = .;
    } > RAM

    flash_bytes = SIZEOF(.vectors) + SIZEOF(.text) + SIZEOF(.ARM.exidx) + SIZEOF(.data);
    /DISCARD/ : { *(.eh_frame*) *(.note*) }
}
