"""Writes what Bazel reads: `.jax_configure.bazelrc`, and the files of `build/inputs`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jaxwright.bazel import caches, placeholders, rcfile
from jaxwright.fetch import conda
from jaxwright.files import cache_folder, signature_of, write_if_changed
from jaxwright.kernels.plan import KernelPlan
from jaxwright.planning.bases import Base
from jaxwright.planning.plan import WheelPlan
from jaxwright.tools import ToolPython
from jaxwright.wheel.targets import NATIVE, Target
from jaxwright.workspace import Workspace


@dataclass(frozen=True)
class Configuration:
    workspace: Workspace
    tools: ToolPython
    kernels: KernelPlan
    bases: Sequence[Base]
    options: Sequence[str]
    wheels: Sequence[WheelPlan] = ()
    settings: Mapping[str, object] = field(default_factory=dict)  # Those of //jaxlib/tools.
    target: Target = NATIVE

    def rc_text(self) -> str:
        workspace, tools, toolchains = self.workspace, self.tools, self.kernels.toolchains
        settings: dict[str, object] = {"python": tools.executable, "python_tools": tools.digest}
        settings |= {k: conda.prefix_of(toolchains[k]) for k in ("cxx", "nvcc") if k in toolchains}
        if self.kernels.architectures:
            settings["cuda_compute_capabilities"] = ",".join(self.kernels.architectures)
        settings |= self.settings

        options = [f"--//jaxlib/tools:{name}={value}" for name, value in settings.items()]
        own = rcfile.RcOptions.read([workspace.user_rc], workspace.root)
        if "--disk_cache" not in rcfile.last_values(own.always):
            options += caches.disk_options(workspace.bazel_release)
        if self._placeholders:
            options += placeholders.options(self._placeholders)
        return rcfile.generated(caches.startup_options(own), [*options, *self.options])

    def write(self) -> None:
        """Touches only what differs, so that Bazel redoes only what it must."""
        folder = self.workspace.inputs
        wanted = {folder / name: content for name, content in self._inputs()}
        for stale in set(folder.glob("*/*")) - wanted.keys():
            stale.unlink()
        for path, content in wanted.items():
            if isinstance(content, Path):
                _point(path, content)
            else:
                write_if_changed(path, content)
        if self._placeholders:
            placeholders.write(self._placeholders)
        # For the owner alone: Bazel options can hold credentials.
        write_if_changed(self.workspace.root / rcfile.GENERATED, self.rc_text(), 0o600)

    @property
    def _placeholders(self) -> Path | None:
        """Bazel 9 has no WORKSPACE mode."""
        return cache_folder() / "placeholders" if self.workspace.bazel_release >= (9,) else None

    def _inputs(self) -> Iterator[tuple[str, Path | str]]:
        """A link to each Path, and a text file for each string."""
        yield from self.kernels.inputs()
        for base in self.bases:
            yield f"{base.project.stem}/base.whl", base.path
        for wheel in self.wheels:
            listing = {}
            for number, file in enumerate((*wheel.packages, *wheel.overlay)):
                yield f"{wheel.project.stem}/overlay{number}", file.source
                listing[f"overlay{number}"] = {
                    "path": file.installed_path,
                    "executable": file.executable,
                    "in_layer": number < len(wheel.packages),
                    # A file saved during a build is packed under the digest that it had before.
                    # If the edit were undone, Bazel would reuse that wrong result but for this.
                    "signature": signature_of(file.source),
                }
            if listing:
                yield (
                    f"{wheel.project.stem}/overlay.json",
                    json.dumps({"machine": self.target.name, "files": listing}, indent=2),
                )


def _point(link: Path, target: Path) -> None:
    if not (link.is_symlink() and link.readlink() == target):
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
