"""Builds jaxlib and its CUDA plugin wheels, and proves that they work."""
