"""Regions of bytes, and the tensors that are bound to them."""
