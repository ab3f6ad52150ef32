"""What the commands that compile are asked for: `kernels`, `configure`, and JAX's own wheels."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from jaxwright import cuda
from jaxwright.bazel import caches
from jaxwright.bazel.rcfile import split_options
from jaxwright.bazel.request import BazelRequest
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.host.pythons import Interpreter
from jaxwright.kernels.diagnostics import Diagnostics
from jaxwright.pipeline.request import Request, read_request, version_of
from jaxwright.request.fields import listed, path, text, words
from jaxwright.request.flags import JaxWheelFlags, KernelsFlags, ReleaseFlags, ToolchainFlags
from jaxwright.wheel import ffi, machines, names
from jaxwright.wheel.machines import HOST, X86_64, Machine

if TYPE_CHECKING:
    from jaxwright.kernels.folder_metadata import KernelProject
    from jaxwright.kernels.pyproject import Pyproject

BAZEL_FLAGS = (
    *("bazel_path", "bazel_options", "bazel_startup_options"),
    *("remote_cache", "remote_executor"),
)
CUDA_FLAGS = ("cuda_major_version", "cuda_compute_capabilities")


@frozen(kw_only=True)
class CompileRequest(Request):
    pythons: tuple[Python, ...]  # With none, that of `install` or of the tools.
    cuda_majors: tuple[int, ...]  # With none, the bases or the default decide.
    compute_capabilities: str | None
    bazel: BazelRequest
    conda_packages: tuple[str, ...]
    conda_lock: Path | None

    def check_fits(self, environment: Interpreter | None) -> None:
        if environment and self.pythons not in ((), (environment.python,)):
            raise UsageError(
                f"--python_version={self.pythons[0]}, but --install names a {environment.python}."
            )

    def idle_for_kernels(self, *, has_cuda: bool, packages: object) -> Iterator[str]:
        if not packages:
            yield from self.idle("no --conda_packages are named", "conda_lock")
        if not self.tests:
            yield from self.idle("--nosmoke is given", "test_command", "test_requires")
        if not has_cuda:
            yield from self.idle("no .cu file is being compiled", *CUDA_FLAGS)


@frozen(kw_only=True)
class FolderRequest(CompileRequest):
    """For a folder of sources, which our Bazel rules compile."""

    name: str
    version: Version | None
    folder: Path
    min_jaxlib: Version
    with_cuda: bool | None  # None compiles the .cu files if there are any.
    machine: Machine = X86_64
    project: "KernelProject | None"  # If its name is from its pyproject.toml.
    diagnostics: Diagnostics


@frozen(kw_only=True)
class Pep517Request(CompileRequest):
    """For a project that has a build of its own."""

    pyproject: "Pyproject"
    min_jaxlib: Version | None
    with_cuda: bool | None
    config_settings: Mapping[str, str | list[str]]
    exclude: tuple[str, ...]
    diagnostics: Diagnostics


def read_compile_request(flags: JaxWheelFlags | KernelsFlags) -> CompileRequest:
    caches.remote_options(flags.remote_cache, flags.remote_executor)  # Refuses a wrong URL.
    lock = getattr(flags, "conda_lock", None)
    return CompileRequest(
        **vars(read_request(flags)),
        pythons=_pythons(flags),
        cuda_majors=cuda_majors_of(flags),
        compute_capabilities=",".join(words(flags.cuda_compute_capabilities)) or None,
        bazel=BazelRequest(
            text(flags.bazel_path),
            split_options(listed(flags.bazel_options)),
            split_options(listed(flags.bazel_startup_options)),
            flags.remote_cache,
            flags.remote_executor,
        ),
        conda_packages=tuple(dict.fromkeys(listed(getattr(flags, "conda_packages", ())))),
        conda_lock=None if lock is None else path("--conda_lock", lock),
    )


def read_kernels_request(flags: KernelsFlags) -> FolderRequest | Pep517Request:
    from jaxwright.kernels.pyproject import OUR_BACKEND, Pyproject  # It is slow to import.

    common, folder = read_compile_request(flags), path("DIR", flags.folder)
    oldest = version_of("--min_jaxlib=", flags.min_jaxlib, "0.6.0") if flags.min_jaxlib else None
    version = None if flags.version is None else version_of("--version=", flags.version, "1.2.0")
    name, project, machine = flags.name, None, compile_target(flags.target_cpu)
    if flags.sanitize and machine != X86_64:  # Its runtime would stay on this machine.
        raise UsageError(f"--sanitize works for {X86_64.title} only, not for {machine.title}.")
    if flags.target_cpu and flags.install and machine != HOST:
        raise UsageError(f"--install works for {HOST.title} only, not for {machine.title}.")
    if name is not None:
        names.check_distribution(name)
    elif not folder.is_dir():
        raise UsageError(f"There is no folder or sdist at {folder}.")
    elif (pyproject := Pyproject.read(folder)).backend == OUR_BACKEND:
        from jaxwright.kernels.folder_metadata import KernelProject  # It is slow to import.

        project = KernelProject.of(pyproject, version)
        name, version = project.name, project.version
    elif machine != X86_64:
        raise UsageError(
            f"{folder} has a build of its own, which jaxwright cannot run for {machine.title}.",
            "Only folders of kernels are cross-compiled. If the sources need no build of their "
            "own, add --name=NAME.",
        )
    else:
        return Pep517Request(
            **vars(common),
            pyproject=pyproject,
            min_jaxlib=oldest,
            with_cuda=flags.enable_cuda,
            config_settings=_config_settings(flags),
            exclude=tuple(listed(flags.exclude)),
            diagnostics=Diagnostics.of(flags),
        )
    return FolderRequest(
        **vars(common),
        name=name,
        version=version,
        folder=folder,
        min_jaxlib=oldest or ffi.OLDEST_JAXLIB,
        with_cuda=flags.enable_cuda,
        project=project,
        diagnostics=Diagnostics.of(flags),
        machine=machine,
    )


def compile_target(name: str | None) -> Machine:
    """Return the machine that --target_cpu names, which must have a toolchain."""
    machine = machines.named(name) if name else X86_64
    if not machine.has_toolchain:
        raise UsageError(
            f"Kernels cannot be compiled for {machine.title}.",
            "--target_cpu takes x86_64 or aarch64 here.",
        )
    return machine


def _config_settings(flags: KernelsFlags) -> dict[str, str | list[str]]:
    """As `python -m build` has them: a key that is given again makes a list."""
    found: dict[str, list[str]] = {}
    for key, _, value in (setting.partition("=") for setting in listed(flags.config_setting)):
        if not key:
            raise UsageError("--config_setting takes KEY=VALUE.")
        found.setdefault(key, []).append(value)
    return {key: values if values[1:] else values[0] for key, values in found.items()}


def cuda_majors_of(flags: ToolchainFlags) -> tuple[int, ...]:
    majors, known = words(flags.cuda_major_version), list(map(str, cuda.MAJORS))
    if unknown := [major for major in majors if major not in known]:
        raise UsageError(f"--cuda_major_version={unknown[0]} is not 12 or 13.")
    if version := getattr(flags, "cuda_version", None):
        if (major := str(version).partition(".")[0]) not in known:
            raise UsageError(f"--cuda_version={version} is not CUDA 12 or 13.")
        majors = words([*majors, major])
    if len(majors) > 1 and (version or not isinstance(flags, ReleaseFlags | KernelsFlags)):
        raise UsageError(
            "The flags ask for both CUDA 12 and CUDA 13. Build one at a time, or use `release`."
        )
    return tuple(map(int, majors))


def _pythons(flags: JaxWheelFlags | KernelsFlags) -> tuple[Python, ...]:
    pythons = []
    for word in words(flags.python_version):
        if not (python := Python.parse(word)):
            raise UsageError(
                f"--python_version={word} is not a Python version such as 3.12 or 3.14-ft.",
                "An interpreter's path goes in --python_bin_path.",
            )
        pythons.append(python)
    if len(pythons) > 1 and not isinstance(flags, ReleaseFlags | KernelsFlags):
        raise UsageError("--python_version names several Pythons, which only `release` takes.")
    return tuple(dict.fromkeys(pythons))
