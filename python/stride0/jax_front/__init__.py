"""`stride0.jit`: from Python functions to compiled ones. Importing this imports JAX."""
