"""What several targets need: processors, fixed-point arithmetic, and finding kernels."""
