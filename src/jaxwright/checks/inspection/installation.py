"""What an environment holds, by its metadata alone. None of its code is imported."""

import ast
import contextlib
import csv
import functools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.metadata import RawMetadata, parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from jaxwright.checks.inspection import conda
from jaxwright.checks.inspection.integrity import Recorded, faults
from jaxwright.checks.inspection.prober import PROBES
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.wheel import provenance
from jaxwright.wheel.distributions import Distribution, Kind

# What JSON of the wrong shape raises. The check of RECORD reports such a file.
_DAMAGED = (AttributeError, KeyError, TypeError)


def with_real_folder(path: str | Path) -> Path:
    """The file's own name is kept, since a library or an installed file may be a link."""
    return Path(path).parent.resolve() / Path(path).name


@frozen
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
    def project(self) -> Distribution | None:
        return Distribution.named(self.name)

    @property
    def is_jax_own(self) -> bool:
        return self.name == "jax" or bool(self.project)

    @property
    def is_from_index(self) -> bool:
        return not (self.version.local or self.read("direct_url.json"))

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
    def conda(self) -> conda.Record | None:
        return conda.record_of(self.info, self.installer)

    @property
    def files(self) -> Sequence[Recorded]:
        """Empty if its installer keeps no list that we can read."""
        return self.conda.files if self.conda else self.record

    @functools.cached_property
    def record(self) -> list[Recorded]:
        lines = self.read("RECORD").replace("\0", "").splitlines()
        with contextlib.suppress(csv.Error):
            return [Recorded(*row) for row in csv.reader(lines) if len(row) == 3]
        return []

    @functools.cached_property
    def libraries(self) -> set[str]:
        return {file.name for file in self.files if ".so" in file.name}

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
    def metadata(self) -> str:
        return self.read("METADATA") or self.read("PKG-INFO")

    @functools.cached_property
    def _core(self) -> RawMetadata:
        return parse_email(self.metadata.partition("\n\n")[0])[0]


@frozen
class Plugin:
    """A PJRT library, and the module that registers it."""

    package: Package
    module: str
    platform: str
    library: Path


@frozen
class Kernels:
    """A library of FFI handlers, as its targets.json describes it."""

    package: Package
    library: Path
    platform: str  # "cpu" or "cuda".
    targets: list[str]
    architectures: list[str]  # Those that its build asked for, if it recorded them.


@frozen
class Installation:
    python: Path
    python_version: str
    search_path: Sequence[Path]  # Without the working folder.
    prefix: Path
    user_site: Path | None = None
    is_externally_managed: bool = False
    #: The soft and hard value of each resource that is limited, by its name after RLIMIT_.
    limits: Mapping[str, tuple[int, int]] = field(default_factory=dict)

    @functools.cached_property
    def every_package(self) -> list[Package]:
        """In the order of the search path, so a name may come twice."""
        found = []
        for folder in self.search_path:
            with contextlib.suppress(OSError):
                names = sorted(os.listdir(folder))  # noqa: PTH208
                found += [folder / n for n in names if n.endswith((".dist-info", ".egg-info"))]
        return [Package(info) for info in found]

    @functools.cached_property
    def packages(self) -> dict[str, Package]:
        """Those that imports lead to."""
        found: dict[str, Package] = {}
        for package in self.every_package:
            first = found.setdefault(package.name, package)
            if first is not package and first.root == package.root:
                found[package.name] = max(first, package, key=_likeness_to_disk)
        return found

    @functools.cached_property
    def of_jax(self) -> list[Package]:
        """jax, jaxlib, and all that plugs into them."""
        return [
            package
            for _, package in sorted(self.packages.items())
            if package.is_jax_own or package.is_plugin
        ]

    @functools.cached_property
    def dependencies(self) -> list[Package]:
        """What jax and jaxlib need, directly or not: NumPy and its kin."""
        return [p for p in self.with_dependencies(["jax", "jaxlib"]) if p not in self.of_jax]

    def with_dependencies(self, names: Sequence[str]) -> list[Package]:
        found = [self.packages[name] for name in dict.fromkeys(names) if name in self.packages]
        for package in found:
            needs = (self.packages.get(canonicalize_name(r.name)) for r in self.needs_of(package))
            found += [p for p in dict.fromkeys(needs) if p and p not in found]
        return found

    @functools.cached_property
    def of_nvidia(self) -> list[Package]:
        """Empty unless JAX has a use for them."""
        names = sorted(self.packages) if self.cuda(Kind.KERNELS) else []
        return [self.packages[name] for name in names if name.startswith("nvidia-")]

    def owner_of(self, path: Path) -> Package | None:
        for package in (*self.of_jax, *self.dependencies, *self.of_nvidia, *self.every_package):
            if path.is_relative_to(package.root):
                name = str(path.relative_to(package.root))
                if any(file.name == name for file in package.files):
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


def _likeness_to_disk(package: Package) -> tuple[bool, bool, int, Version]:
    """Of two records in one folder, the one that was installed last describes the files.

    conda's comes first all the same, since only conda may take its package out.
    """
    misfits = faults(package.root, package.files, by_hash=False)
    return bool(package.conda), bool(package.files), -len(misfits), package.version


def _json_object(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged, which the check of RECORD reports."""
    try:
        fields = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return fields if isinstance(fields, dict) else {}


def installation_of(context: Context, python: Path, timeout: float) -> Installation:
    """Return what `python` can import, with the context's variables."""
    try:
        result = context.run([python, "-B", PROBES / "describe.py"], timeout=max(timeout, 60))
    except OSError as error:
        raise UsageError(f"{python} is not a working Python: {error.strerror}.") from None
    # A .pth file or a sitecustomize may print too.
    lines = [line for line in result.output.splitlines() if line.startswith("{'python_version'")]
    if not lines:
        why = f"{python} is not a working Python: it {result.ending}."
        raise UsageError(
            why, "--timeout gives it longer." if result.timed_out else result.last_lines(5)
        )
    told = ast.literal_eval(lines[-1])
    told["search_path"] = list(dict.fromkeys(Path(f).resolve() for f in told["search_path"]))
    told |= {name: Path(told[name]).resolve() for name in ("prefix", "user_site") if told[name]}
    return Installation(python, **told)
