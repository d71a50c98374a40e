"""What a plan's C costs on its CPU: instructions, stack and flash, estimated without a compiler."""
