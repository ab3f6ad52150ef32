"""What an environment holds, by its metadata alone. None of its code is imported."""

import contextlib
import csv
import functools
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from packaging.metadata import RawMetadata, parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from jaxwright.host.context import Context
from jaxwright.host.pythons import Interpreter
from jaxwright.wheel import provenance
from jaxwright.wheel.projects import Kind, Project

# What JSON of the wrong shape raises. The check of RECORD reports such a file.
_DAMAGED = (AttributeError, KeyError, TypeError)
_GPU_DEVICES = ("/dev/nvidia0", "/dev/nvidiactl", "/dev/dxg")  # The files that JAX goes by.


def has_gpu() -> bool:
    return any(Path(device).exists() for device in _GPU_DEVICES)


def with_real_folder(path: str | Path) -> Path:
    """The file's own name is kept, since a library or an installed file may be a link."""
    return Path(path).parent.resolve() / Path(path).name


class Recorded(NamedTuple):
    """A line of RECORD. The last two may be empty."""

    name: str
    digest: str
    size: str


@dataclass(frozen=True)
class Package:
    info: Path  # Its .dist-info folder.

    @property
    def root(self) -> Path:
        return self.info.parent

    @functools.cached_property
    def name(self) -> str:
        return canonicalize_name(self.info.stem.partition("-")[0])

    @functools.cached_property
    def version(self) -> Version:
        with contextlib.suppress(InvalidVersion):
            return Version(self._core.get("version", ""))
        with contextlib.suppress(InvalidVersion):
            return Version(self.info.stem.partition("-")[2])
        return Version("0")

    @property
    def release(self) -> str:
        """The version without suffixes, which differ between the wheels of a sound set."""
        return self.version.base_version

    @property
    def project(self) -> Project | None:
        return Project.named(self.name)

    @property
    def module(self) -> str:
        return self.name.replace("-", "_")

    @property
    def installer(self) -> str:
        return self.read("INSTALLER").strip()

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def read(self, name: str) -> str:
        try:
            return (self.info / name).read_text(encoding="utf-8", errors="replace")
        except OSError:
            return ""

    @functools.cached_property
    def requirements(self) -> list[Requirement]:
        found = []
        for line in self._core.get("requires_dist", ()):
            with contextlib.suppress(InvalidRequirement):
                found.append(Requirement(line))
        return found

    @functools.cached_property
    def files(self) -> list[Recorded]:
        lines = self.read("RECORD").replace("\0", "").splitlines()
        with contextlib.suppress(csv.Error):
            return [Recorded(*row) for row in csv.reader(lines) if len(row) == 3]
        return []

    @functools.cached_property
    def plugin_modules(self) -> list[str]:
        """Its entry points in the group jax_plugins."""
        if "jax_plugins" not in self.read("entry_points.txt"):
            return []
        with contextlib.suppress(TypeError, ValueError):
            points = metadata.PathDistribution(self.info).entry_points
            return [point.value for point in points.select(group="jax_plugins")]
        return []

    @functools.cached_property
    def is_plugin(self) -> bool:
        """JAX finds plugins by entry point, and by path."""
        return bool(self.plugin_modules) or "\njax_plugins/" in "\n" + self.read("RECORD")

    @functools.cached_property
    def provenance(self) -> dict[str, Any]:
        """Empty unless jaxwright built it."""
        return _json_object(self.info / provenance.FILE_NAME)

    @property
    def built_plugin_modules(self) -> list[str]:
        """The entry points that its build recorded."""
        with contextlib.suppress(*_DAMAGED):
            return [str(name) for name in self.provenance["entry_points"]["jax_plugins"].values()]
        return []

    @functools.cached_property
    def _core(self) -> RawMetadata:
        return parse_email((self.read("METADATA") or self.read("PKG-INFO")).partition("\n\n")[0])[0]


@dataclass(frozen=True)
class Plugin:
    """A PJRT library, and the module that registers it."""

    package: Package
    module: str
    platform: str
    library: Path


@dataclass(frozen=True)
class Kernels:
    """A library of FFI handlers, as its targets.json describes it."""

    package: Package
    library: Path
    platform: str  # "cpu" or "cuda".
    targets: list[str]
    architectures: list[str]  # Those that its build asked for, if it recorded them.


@dataclass(frozen=True)
class Installation:
    python: Path
    python_version: str
    search_path: Sequence[Path]

    @functools.cached_property
    def every_package(self) -> list[Package]:
        """In the order of the search path, so a name may come twice."""
        found = []
        for folder in dict.fromkeys(path.resolve() for path in self.search_path):
            with contextlib.suppress(OSError):
                names = sorted(os.listdir(folder))  # noqa: PTH208
                found += [folder / n for n in names if n.endswith((".dist-info", ".egg-info"))]
        return [Package(info) for info in found]

    @functools.cached_property
    def packages(self) -> dict[str, Package]:
        return {package.name: package for package in reversed(self.every_package)}

    @functools.cached_property
    def of_jax(self) -> list[Package]:
        """jax, jaxlib, and all that plugs into them."""
        return [
            package
            for name, package in sorted(self.packages.items())
            if name == "jax" or package.project or package.is_plugin
        ]

    @functools.cached_property
    def of_nvidia(self) -> list[Package]:
        """Empty unless JAX has a use for them."""
        names = sorted(self.packages) if self.cuda(Kind.KERNELS) else []
        return [self.packages[name] for name in names if name.startswith("nvidia-")]

    def owner_of(self, path: Path) -> Package | None:
        for package in (*self.of_jax, *self.of_nvidia, *self.every_package):
            if path.is_relative_to(package.root):
                name = str(path.relative_to(package.root))
                if name in package.read("RECORD") and any(f.name == name for f in package.files):
                    return package
        return None

    def cuda(self, kind: Kind) -> list[Package]:
        """The newest CUDA major first, which is the one that jaxlib prefers."""
        return [p for p in reversed(self.of_jax) if p.project and p.project.kind is kind]

    @property
    def has_our_cache(self) -> bool:
        modules = {module for package in self.of_jax for module in package.plugin_modules}
        return bool(modules & {"jaxlib.cache", "jax_cache"})

    @functools.cached_property
    def cuda_plugins(self) -> list[Plugin]:
        folders = [(p, p.project.package) for p in self.cuda(Kind.PJRT) if p.project]
        return [
            Plugin(p, folder.replace("/", "."), "cuda", p.root / folder / "xla_cuda_plugin.so")
            for p, folder in folders
        ]

    @functools.cached_property
    def named_plugins(self) -> list[Plugin]:
        """Those that `jaxwright plugin` made."""
        found = []
        for package, file in self._files_called("plugin.json"):
            if file.parent.parent == package.root / "jax_plugins":
                fields, name = _json_object(file), file.parent.name
                library = file.parent / str(fields.get("library", "plugin.json"))
                found.append(
                    Plugin(package, f"jax_plugins.{name}", str(fields.get("name", name)), library)
                )
        return found

    @functools.cached_property
    def kernels(self) -> list[Kernels]:
        found = []
        for package, file in self._files_called("targets.json"):
            fields = _json_object(file)
            with contextlib.suppress(*_DAMAGED):
                library = file.parent / fields["library"]
                asked = fields.get("architectures", [])
                for record in package.provenance.get("compiled", ()):
                    if package.root / record["path"] == library:
                        asked = record["architectures"]
                platform = fields["platform"].lower()
                found.append(Kernels(package, library, platform, [*fields["handlers"]], [*asked]))
        return found

    def has_our_kernel(self, platform: str) -> bool:
        """By the build's record too, so that a lost targets.json cannot turn a check off."""
        libraries = [(kernels.platform, kernels.targets) for kernels in self.kernels]
        with contextlib.suppress(*_DAMAGED):
            compiled = [lib for p in self.of_jax for lib in p.provenance.get("compiled", ())]
            libraries += [(lib["platform"].lower(), [*lib["targets"]]) for lib in compiled]
        return any(on == platform and "jaxwright_axpy" in targets for on, targets in libraries)

    def needs_of(self, package: Package, extra: str = "") -> list[Requirement]:
        """The requirements that apply to this interpreter."""
        environment = {
            "python_version": ".".join(self.python_version.split(".")[:2]),
            "python_full_version": self.python_version,
            "extra": extra,
        }
        found = []
        for requirement in package.requirements:
            with contextlib.suppress(ValueError):  # A marker that compares what cannot be.
                if requirement.marker is None or requirement.marker.evaluate(environment):
                    found.append(requirement)
        return found

    def _files_called(self, name: str) -> Iterator[tuple[Package, Path]]:
        for package in self.of_jax:
            for file in package.files if package.is_plugin else ():
                if file.name.endswith(f"/{name}"):
                    yield package, package.root / file.name


def _json_object(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged, which the check of RECORD reports."""
    try:
        fields = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return fields if isinstance(fields, dict) else {}


def installation_of(context: Context, executable: Path, *options: str) -> Installation:
    """Return what `executable` can import when it is run with `options`."""
    found = Interpreter.at(context, executable, options=options)
    return Installation(executable, found.version, [Path(folder) for folder in found.search_path])
