"""Packages our layer of jaxlib. Bazel runs this in a staged tree."""

from setuptools import setup

PACKAGES = ["jaxlib.cache", "jaxlib.kernels"]

setup(
    packages=PACKAGES,
    # JAX calls initialize() in each of these before its first compile.
    entry_points={"jax_plugins": [f"{name.replace('.', '_')} = {name}" for name in PACKAGES]},
)
