"""Folders of XLA FFI kernels, ours and users' alike."""
