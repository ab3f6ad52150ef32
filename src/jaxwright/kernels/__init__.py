"""Wheels of XLA FFI kernels, from a folder of sources or from a project with its own build."""
