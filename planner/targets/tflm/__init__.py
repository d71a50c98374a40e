"""TensorFlow Lite Micro: what its kernels tolerate, and models that carry an offline plan."""
