"""`stride0.jit`, and compiled functions under JAX's transformations. Importing this imports JAX."""
