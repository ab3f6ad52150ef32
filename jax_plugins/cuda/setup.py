"""Packages our layer of the PJRT wheel. Bazel runs this in a tree staged for it."""

from setuptools import find_namespace_packages, setup

(PACKAGE,) = find_namespace_packages(include=["jax_plugins.xla_cuda*"])

setup(
    packages=[PACKAGE],
    entry_points={"jax_plugins": [f"{PACKAGE.removeprefix('jax_plugins.')} = {PACKAGE}"]},
)
