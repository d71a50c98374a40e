"""Bare-metal firmware around exported C, built by a cross-compiler and run in QEMU."""
