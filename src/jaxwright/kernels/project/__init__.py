"""Builds a project with its own PEP 517 backend, our compilers and the right FFI headers."""
