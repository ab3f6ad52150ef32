"""Stands in for our Bazel alone: it splices in this process, so overlays and patches are real."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

from fake_wheels import layered
from jaxwright.host.files import HashedFile
from jaxwright.kernels.workspace_build import WorkspaceBuilder
from jaxwright.wheel import overlay


def install(setattr):
    """`setattr` is the built-in, or monkeypatch's. The bases must be given in --base_wheels."""

    def build(self, bazel, base_paths):
        outputs = {}
        for recipe in self.set.layered:
            folder = Path(tempfile.mkdtemp(dir=self.context.cache))
            overlay.pack(recipe.overlay, folder / "overlay.zip")
            options = {"suffix": self.plan.suffix, "timestamp": self.plan.timestamp}
            packed = overlay.PackedOverlay.read(folder / "overlay.zip")
            path = layered(base_paths[recipe.base], folder, overlay=packed, **options)
            outputs[recipe.target] = [HashedFile.of(path)]
        return outputs

    setattr(WorkspaceBuilder, "prepare", lambda self: SimpleNamespace(lock=None, version="7.7.1"))
    setattr(WorkspaceBuilder, "build", build)
