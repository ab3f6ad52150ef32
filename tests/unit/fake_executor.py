"""Stands in for downloads and Bazel, so that all around them can be tested in milliseconds."""

import contextlib

from fake_wheels import base_wheel, layered
from jaxwright.host.files import HashedFile
from jaxwright.jax_wheels import execute, kind
from jaxwright.jax_wheels.plan import origin_of
from jaxwright.pipeline.built import BuiltWheel


def install(setattr, while_building=lambda: None):
    """`setattr` is the built-in, or monkeypatch's."""

    @contextlib.contextmanager
    def fake(context, plan, uncached=False):
        built = execute.JaxBuilt()
        with context.scratch() as scratch:
            for key, recipe in plan.recipes.items():
                base = base_wheel(scratch, key.name, str(recipe.base.version))
                path = layered(base, scratch / key.name, suffix=plan.suffix)
                built.wheels[key] = BuiltWheel(HashedFile.of(path), origin_of(recipe))
            while_building()
            yield built

    setattr(kind, "build", fake)
