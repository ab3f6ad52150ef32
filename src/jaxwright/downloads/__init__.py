"""Pinned downloads: base wheels through pip, and Bazel and the compilers from conda-forge."""
