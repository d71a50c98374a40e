# Feeds an image model from a camera's RGB565 rows, on a Cortex-M4 in QEMU:
#
#   planner export vww.tflite --target c --cpu cortex-m4 --io stream -o model
#   make run        # reads frame.rgb565, and writes output.bin
#
# It is built as ../cortex_m is, from this folder's main.c.

include ../cortex_m/Makefile
