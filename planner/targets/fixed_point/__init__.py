"""The integer parameters of quantised nodes, for any target.

They are derived as TensorFlow Lite Micro's reference kernels derive them, down to which steps are
in single precision, so that kernels which use them agree with it bit for bit. Each function takes
a node with fixed shapes, and raises `UnsupportedError` if that arithmetic doesn't cover it.
"""
