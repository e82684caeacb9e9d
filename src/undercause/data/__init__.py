"""Data in memory: the container, input checks, windows and splits. No JAX."""
