"""Side-by-side runs against other tools. Run each as `python -m benchmarks.NAME`."""

import os

# Importing ONNX Runtime otherwise starts a telemetry uploader, whose thread uses the heap.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
