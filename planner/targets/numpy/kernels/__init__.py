"""The numpy kernels, one module a family. Every module here is imported, and registers itself."""
