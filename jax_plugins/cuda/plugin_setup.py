"""Packages our layer of the kernels wheel. Bazel runs this in a tree staged for it."""

from setuptools import find_namespace_packages, setup

(PACKAGE,) = find_namespace_packages(include=["jax_cuda*_plugin.kernels"])

setup(
    packages=[PACKAGE],
    entry_points={"jax_plugins": [f"{PACKAGE.replace('.', '_')} = {PACKAGE}"]},
)
