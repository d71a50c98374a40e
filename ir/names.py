"""Tensors' names as people are shown them."""

import re

# TFLite's converter names a tensor by joining those of every operator that it fused.
_FUSED_NAMES = re.compile(r";[^\s\[,()]{20,}")


def brief(text: str) -> str:
    """With each run of fused names cut down to its first."""
    return _FUSED_NAMES.sub(";...", text)
