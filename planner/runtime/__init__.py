"""Running a plan: regions of memory, the tensors bound to them, and the operators on those."""
