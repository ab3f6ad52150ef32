"""jaxlib/cache, for tests: its modules without JAX, and the package laid out as its wheels do."""

import hashlib
import shutil
from pathlib import Path

from jaxwright.checks.shipped_cache import shipped_module

SOURCE = Path(__file__).resolve().parents[1] / "jaxlib/cache"

entries = shipped_module("_entry")
names = shipped_module("_names")
journal = shipped_module("_journal")
FolderStore = shipped_module("_folder_store").FolderStore


def key_of(name, program="jit_f"):
    return f"{program}-{hashlib.sha256(str(name).encode()).hexdigest()}"


def entry_of(name, payload=b"x" * 1000, *, program="jit_f", written=0.0, description=None):
    label = entries.Label(key_of(name, program), written, 1.5, description or {})
    return entries.Entry(label, payload)


def entry_files(folder):
    return sorted(Path(folder).glob("*-cache"))


def key_in(path):
    return path.name.removesuffix("-cache")


def path_of(folder, name):
    return folder / f"{key_of(name)}-cache"


def damaged_entries(folder):
    return [item["file"] for item in shipped_module("_upkeep").verify(folder)["damaged"]]


def lay_out(site, package="jax_cache"):
    """Installs the package into the folder `site`, with the entry point that starts it."""
    ignore = shutil.ignore_patterns("__pycache__", "BUILD.bazel")
    shutil.copytree(SOURCE, site / package.replace(".", "/"), ignore=ignore)
    name = package.replace(".", "_")
    info = site / f"{name}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[jax_plugins]\n{name} = {package}\n")
    return site
