import os

# Read when ONNX Runtime is imported. Its telemetry thread would use the network and the heap.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
