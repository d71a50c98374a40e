# Builds an exported model for a Cortex-M4, and runs it in QEMU:
#
#   planner export kws.tflite --target c -o model
#   make run        # reads input.bin, and writes output.bin
#
# On Debian: apt install make gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm

MODEL ?= model
CPU ?= -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16
OPTIONS ?= -O2 -Wall -Wextra -pedantic

firmware.elf: main.c board.c board.h board.ld $(wildcard $(MODEL)/*.[ch])
	arm-none-eabi-gcc -std=c99 $(CPU) $(OPTIONS) -I$(MODEL) $(filter %.c,$^) \
		-nostartfiles --specs=nano.specs -T board.ld -Wl,--gc-sections -lm -o $@
	arm-none-eabi-size $@

.PHONY: run
run: firmware.elf
	qemu-system-arm -machine mps2-an386 -display none -serial none -monitor none -nic none \
		-semihosting -kernel $<
