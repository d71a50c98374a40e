"""Graph in, plan out. Knows no file format and no concrete kernel."""
