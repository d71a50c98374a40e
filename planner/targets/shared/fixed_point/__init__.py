"""The integer parameters of quantised nodes, for any target.

They are derived as TensorFlow Lite Micro's reference kernels derive them, so that kernels which
use them agree with it bit for bit. Each function takes a node with fixed shapes, and raises
`UnsupportedError` if that arithmetic doesn't cover it.

Multipliers come from float32 scales in double precision, as in its builds of October 2026. Older
builds round some in single precision (fully connected, LSTM, SVDF, sub and the rectifiers), which
moves a rare result by one step.

Nodes with `float32` arithmetic get their parameters as ONNX Runtime derives them instead.
"""
