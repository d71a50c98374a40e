"""Run a model in memory that you provide, with no allocation: `python examples/execute.py`."""

import mmap

import numpy as np
from networks import segmenter

import planner

plan = planner.compile(segmenter())

# Any writable buffer will do, if it is aligned to 64 bytes.
arena = mmap.mmap(-1, plan.arena_bytes)
runtime = planner.Runtime(plan, arena=arena)

outputs = {name: np.empty(kind.shape, kind.dtype.numpy) for name, kind in plan.outputs.items()}
for frame in range(3):
    image = np.random.default_rng(frame).random(plan.inputs["image"].shape, np.float32)
    runtime.run({"image": image}, out=outputs)
    pixels = np.bincount(outputs["classes"].argmax(axis=1).ravel(), minlength=4)
    print(f"frame {frame}: pixels in each class {pixels}, in {plan.arena_bytes:,} bytes")
