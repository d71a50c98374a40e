"""The TFLite file format, which the front end reads and the tflm targets write."""
