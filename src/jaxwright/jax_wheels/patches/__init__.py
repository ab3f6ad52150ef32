"""Patch files: reading them, and having Git apply them."""
