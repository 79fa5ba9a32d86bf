"""Compiled functions under JAX's transformations. Importing this imports JAX."""
