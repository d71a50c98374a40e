# Builds a model for a Cortex-M55 with its arena in DTCM and external RAM, and runs it in QEMU:
#
#   planner export vww.tflite --target c --cpu cortex-m55 --memory dtcm=8KiB --memory ddr=64KiB -o model
#   make run        # reads input.bin, and writes output.bin
#
# On Debian: apt install make gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm

MODEL ?= model
BOARD ?= ../../planner/targets/c/firmware/board
CPU = -mcpu=cortex-m55 -mthumb -mfloat-abi=hard
# The stack and the C library's variables are in a third memory, the board's SRAM.
MAP = -Wl,--defsym=flash_origin=0x60000000,--defsym=ram_origin=0x21000000,--defsym=board_fpga=0x59302000

firmware.elf: main.c memories.ld $(addprefix $(BOARD)/,board.c cortex_m.c board.ld) $(wildcard $(MODEL)/*.[ch])
	arm-none-eabi-gcc -std=c99 $(CPU) -O2 -Wall -Wextra -I$(MODEL) -I$(BOARD) $(filter %.c,$^) \
		-nostartfiles --specs=nano.specs $(MAP) -T $(BOARD)/board.ld -T memories.ld \
		-Wl,--gc-sections -lm -o $@

.PHONY: run
run: firmware.elf
	qemu-system-arm -machine mps3-an547 -display none -serial none -monitor none -nic none \
		-semihosting -kernel $<
