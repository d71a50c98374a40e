"""The converters, one module a family. Operators that ONNX defines by a function need none."""
