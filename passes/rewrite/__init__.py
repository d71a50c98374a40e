"""Graph to graph: the same results from fewer, smaller or better laid out tensors."""
