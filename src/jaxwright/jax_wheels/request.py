"""What `build` and `release` are asked for."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version

from jaxwright import cuda
from jaxwright.errors import RequirementsUpdateError, UsageError
from jaxwright.frozen import frozen
from jaxwright.host.files import expand_home
from jaxwright.jax_wheels import selection
from jaxwright.kernels.request import CompileRequest, read_compile_request
from jaxwright.pipeline.request import version_of
from jaxwright.request.fields import flags_of, path, paths, text, words
from jaxwright.request.flags import JaxWheelFlags, ReleaseFlags
from jaxwright.wheel import machines
from jaxwright.wheel.distributions import NATIVE_KINDS, Kind
from jaxwright.wheel.machines import HOST, X86_64, Machine

_PATH_FLAGS = ("local_xla_path", "cuda_path", "cudnn_path", "rocm_path")


@frozen(kw_only=True)
class JaxRequest(CompileRequest):
    # Which wheels. There is a set for each machine, Python and CUDA release.
    kinds: tuple[Kind, ...]
    pass_through: tuple[str, ...]
    jax_cache: bool
    gpu_platform: str | None
    machines: tuple[Machine, ...]

    # What goes into them.
    base_version: Version | None
    nightly: bool  # Build on the best nightly, or with no checkout the newest.
    base_wheels: tuple[Path, ...]
    patches: tuple[Path, ...]
    overlays: tuple[Path, ...]
    kernels: tuple[Path, ...]
    version_suffix: str | None  # Empty for the bare version.
    strip: bool
    layer: bool

    # How they are built.
    jax_source: str | None
    from_source: tuple[Kind, ...] | None  # None for auto.
    native_flags: Mapping[str, str | bool]
    python_bin_path: str | None
    configure_only: bool
    notes: tuple[str, ...]

    # What `release` and `fetch` add.
    is_release: bool = False
    index: Path | None = None  # The folder, if it is one.
    published: frozenset[str] = frozenset()  # The projects that the index has wheels of.
    clone_into: Path | None = None  # By default, the offline folder or the cache folder.

    def names_a_base(self, checkout: object) -> bool:
        return bool(self.base_version or self.nightly or self.base_wheels or checkout)


def read_jax_request(flags: JaxWheelFlags, environ: Mapping[str, str]) -> JaxRequest:
    common = read_compile_request(flags)
    if flags.requirements_update or flags.requirements_nightly_update:
        raise RequirementsUpdateError
    for name in ("kernels", "strip") if flags.layer is False else ():
        if getattr(flags, name):
            raise UsageError(
                f"--{name} needs Bazel and a compiler, which --nolayer does without.",
                "Leave out one of the two flags.",
            )
    notes: list[str] = []
    wheels = selection.wheel_names(flags, notes)
    # An editable install keeps its metadata, so its version must not change with each build.
    suffix = flags.version_suffix or ("+editable" if common.editable else None)
    base = None if flags.base_version == "nightly" else flags.base_version
    return JaxRequest(
        **vars(common),
        kinds=tuple(kind for kind in NATIVE_KINDS if kind.value in wheels),
        pass_through=tuple(sorted(filter(selection.PASS_THROUGH.fullmatch, wheels))),
        jax_cache=selection.JAX_CACHE in wheels,
        gpu_platform=selection.gpu_platform(wheels),
        machines=_machines(flags, wheels),
        base_version=version_of("--base_version=", base) if base else None,
        nightly=flags.base_version == "nightly",
        base_wheels=paths("--base_wheels", flags.base_wheels),
        patches=paths("--patch", flags.patch),
        overlays=paths("--overlay", flags.overlay),
        kernels=paths("--kernels", flags.kernels),
        version_suffix="" if flags.release else suffix,
        strip=bool(flags.strip),
        layer=flags.layer is not False,
        jax_source=text(flags.jax_source),
        from_source=_from_source(flags, wheels),
        native_flags=_native_flags(flags, environ),
        python_bin_path=text(flags.python_bin_path),
        configure_only=bool(getattr(flags, "configure_only", None)),
        notes=tuple(notes),
    )


def _native_flags(flags: JaxWheelFlags, environ: Mapping[str, str]) -> dict[str, str | bool]:
    given = {name: getattr(flags, name) for name, flag in flags_of(flags).items() if flag.native}
    if given["local_xla_path"] is None:
        given["local_xla_path"] = environ.get("JAXCI_XLA_GIT_DIR")
    if str(given["cuda_version"]) in map(str, cuda.MAJORS):
        del given["cuda_version"]  # It says no more than --cuda_major_version does.
    found = {name: value for name, value in given.items() if value not in (None, "")}
    # Bazel runs in the checkout, where a relative path would mean something else.
    for name in found.keys() & _PATH_FLAGS:
        found[name] = os.path.normpath(path(f"--{name}", found[name]))
    if clang := found.get("clang_path"):
        found["clang_path"] = str(Path(shutil.which(clang) or expand_home(clang)).absolute())
    return found


def _machines(flags: JaxWheelFlags, wheels: set[str]) -> tuple[Machine, ...]:
    wanted = tuple(dict.fromkeys(map(machines.named, words(flags.target_cpu)))) or (HOST,)
    if len(wanted) > 1 and not isinstance(flags, ReleaseFlags):
        raise UsageError("--target_cpu names several machines, which only `release` takes.")
    compilable = [machine for machine in machines.BY_NAME.values() if machine.has_toolchain]
    works_for = {f"--{name}": compilable for name in ("kernels", "strip") if getattr(flags, name)}
    works_for |= {
        f"--{name}": [HOST] for name in ("install", "editable") if getattr(flags, name, 0)
    }
    for name in filter(selection.PASS_THROUGH.fullmatch, sorted(wheels - {"jax"})):
        works_for[f"The wheel {name}"] = [X86_64]
    for what, served in works_for.items():
        if other := next((machine for machine in wanted if machine not in served), None):
            titles = " and ".join(dict.fromkeys(machine.title for machine in served))
            raise UsageError(f"{what} works for {titles} only, not for {other.title}.")
    return wanted


def _from_source(flags: JaxWheelFlags, wheels: set[str]) -> tuple[Kind, ...] | None:
    keywords = {"auto": None, "all": NATIVE_KINDS, "none": ()}
    if isinstance(flags.from_source, str) and flags.from_source in keywords:
        return keywords[flags.from_source]
    named = selection.names_in("--from_source", flags.from_source)
    if extra := sorted(named - wheels):
        raise UsageError(
            f"--from_source names {extra[0]}, which is not being built.",
            "Add that wheel to --wheels.",
        )
    return tuple(kind for kind in NATIVE_KINDS if kind.value in named) or None
