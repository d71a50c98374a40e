# Builds an exported model for a Cortex-M4, and runs it in QEMU:
#
#   planner export kws.tflite --target c --cpu cortex-m4 -o model
#   make run        # reads input.bin, and writes output.bin
#
# On Debian: apt install make gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm

MODEL ?= model
# The start-up code and linker script that `planner run --cpu` uses.
BOARD ?= ../../planner/targets/c/firmware/board
CPU ?= -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16
OPTIONS ?= -O2 -Wall -Wextra -pedantic

firmware.elf: main.c $(addprefix $(BOARD)/,board.c cortex_m.c board.ld) $(wildcard $(MODEL)/*.[ch])
	arm-none-eabi-gcc -std=c99 $(CPU) $(OPTIONS) -I$(MODEL) -I$(BOARD) $(filter %.c,$^) \
		-nostartfiles --specs=nano.specs -T $(BOARD)/board.ld -Wl,--gc-sections -lm -o $@

.PHONY: run
run: firmware.elf
	qemu-system-arm -machine mps2-an386 -display none -serial none -monitor none -nic none \
		-semihosting -kernel $<
