"""The C target: kernels in `library/`, their contracts in `kernels/`, and the code generator."""
