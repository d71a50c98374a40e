/* Two memories of the MPS3 with a Cortex-M55 (AN547), added to the board's own script. The lengths
 * are what the model was given, so the link fails if a later export needs more. */
MEMORY {
    DTCM (rw) : ORIGIN = 0x20000000, LENGTH = 8K
    DDR (rw)  : ORIGIN = 0x70000000, LENGTH = 64K
}

/* An arena needs no initial value, so start-up neither loads nor clears these. */
SECTIONS {
    .fast_arena (NOLOAD) : { *(.fast_arena) } > DTCM
    .slow_arena (NOLOAD) : { *(.slow_arena) } > DDR
}
