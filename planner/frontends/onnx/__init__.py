"""The ONNX importer: one forward pass that infers types and folds constants together."""

from planner.frontends.onnx.reader import read_onnx

__all__ = ["read_onnx"]
