"""Kernels for quantised tensors, bit-exact with TensorFlow Lite Micro's reference kernels.

Their parameters come from `planner.targets.fixed_point`. Each widens one block at a time into its
scratch, and all its sums are exact, so results don't depend on the size of the blocks.
"""
