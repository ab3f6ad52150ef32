"""Turns a plan into what Bazel reads: `.jax_configure.bazelrc`, and links in `build/inputs`."""

import json
from collections.abc import Sequence
from pathlib import Path

from jaxwright.bazel import caches, rcfile
from jaxwright.fetch import conda
from jaxwright.files import signature_of, write_if_changed
from jaxwright.planning.plan import Plan
from jaxwright.tools import ToolPython
from jaxwright.workspace import Workspace


def rc_text(
    plan: Plan, tools: ToolPython, workspace: Workspace, remote_options: Sequence[str]
) -> str:
    settings: dict[str, object] = {"python": tools.executable, "python_tools": tools.digest}
    settings |= {name: conda.prefix_of(lock) for name, lock in plan.toolchains.items()}
    if plan.architectures:
        settings["cuda_compute_capabilities"] = ",".join(plan.architectures)
    if plan.options.version_suffix:
        settings["version_suffix"] = plan.options.version_suffix
    elif plan.options.version_suffix is not None:
        settings["release"] = "true"

    options = [f"--//jaxlib/tools:{name}={value}" for name, value in settings.items()]
    options += [f"--repo_env={name}={value}" for name, value in plan.version_settings.items()]
    own = rcfile.RcOptions.read([workspace.user_rc], workspace.root)
    if "--disk_cache" not in rcfile.last_values(own.always):
        options += caches.disk_options(tuple(map(int, workspace.bazel_version.split(".")[:2])))
    options += [*remote_options, *plan.bazel_options]
    return rcfile.generated(caches.startup_options(own), options)


def configure(
    plan: Plan, tools: ToolPython, workspace: Workspace, remote_options: Sequence[str]
) -> None:
    """Touches only what differs, so that Bazel redoes only what it must."""
    inputs = workspace.inputs
    links = {inputs / b.project.stem / "base.whl": b.path for b in plan.bases}
    listings = {}
    for wheel in plan.wheels:
        folder, listing = inputs / wheel.project.stem, {}
        for number, file in enumerate(wheel.overlay):
            link = folder / f"overlay{number}"
            links[link] = file.source
            listing[link.name] = {
                "path": file.installed_path,
                "executable": file.executable,
                # A file saved during a build is packed under the digest that it had before.
                # If the edit were undone, Bazel would reuse that wrong result but for this.
                "signature": signature_of(file.source),
            }
        if listing:
            listings[folder / "overlay.json"] = json.dumps(listing, indent=2)

    for stale in set(inputs.glob("*/*")) - links.keys() - listings.keys():
        stale.unlink()
    for link, target in links.items():
        _point(link, target)
    for path, text in listings.items():
        write_if_changed(path, text)
    # For the owner alone: Bazel options can hold credentials.
    write_if_changed(
        workspace.root / rcfile.GENERATED, rc_text(plan, tools, workspace, remote_options), 0o600
    )


def _point(link: Path, target: Path) -> None:
    if not (link.is_symlink() and link.readlink() == target):
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
