"""The default target: numpy kernels that write only into the arena."""
