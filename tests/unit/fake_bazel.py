"""Stands in for our Bazel alone: it splices in this process, so overlays and patches are real."""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

from fake_wheels import layered
from jaxwright.host.files import HashedFile
from jaxwright.kernels.workspace_build import WorkspaceBuilder
from jaxwright.wheel import overlay, versions


def install(setattr):
    """`setattr` is the built-in, or monkeypatch's. The bases must be given in --base_wheels."""

    def build(self, bazel, inputs):
        settings, environment, outputs = self.plan.settings, self.plan.version_settings, {}
        suffix = settings["version_suffix"] or versions.suffix_for_wheel_type(environment)
        for stem, base in inputs.bases.items():
            folder = Path(tempfile.mkdtemp(dir=self.context.cache))
            listing = json.loads(inputs.files.get(f"overlays/{stem}/overlay.json", '{"files": {}}'))
            files = [
                overlay.OverlayFile(
                    f["path"], inputs.files[f"overlays/{stem}/{n}"], f["executable"]
                )
                for n, f in listing["files"].items()
            ]
            overlay.pack(files, folder / "overlay.zip")
            path = layered(
                base,
                folder,
                overlay=overlay.PackedOverlay.read(folder / "overlay.zip"),
                suffix="" if settings["release"] else suffix,
                timestamp=versions.source_date_epoch(environment),
            )
            outputs[f"//jaxlib/tools:{stem}_wheel"] = [HashedFile.of(path)]
        return outputs

    setattr(WorkspaceBuilder, "prepare", lambda self: SimpleNamespace(lock=None, version="7.7.1"))
    setattr(WorkspaceBuilder, "build", build)
