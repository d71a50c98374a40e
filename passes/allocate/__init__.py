"""From a graph that has kernels to a placed plan: schedule, share, then place."""
