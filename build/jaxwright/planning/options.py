"""One model of a build request, whichever of JAX's two command lines spelled it."""

import argparse
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from jaxwright.bazel.rcfile import split_options
from jaxwright.cli.arguments import requirements_update_error
from jaxwright.errors import NeedsSourceError, UsageError
from jaxwright.planning.native_flags import NATIVE_FLAGS
from jaxwright.wheel.kinds import CUDA_MAJORS, Kind
from jaxwright.wheel.tags import Python

_SOURCE_ONLY_WHEELS = re.compile(r"jax|(jax-)?(rocm|oneapi)-(plugin|pjrt)|mosaic-gpu-cuda")
_HOST_CPUS = ("x86_64", "k8")
_OTHER_CPUS = ("aarch64", "darwin_arm64", "darwin_x86_64", "ppc")


@dataclass(frozen=True)
class Options:
    kinds: tuple[Kind, ...]
    cuda_major: int | None  # None leaves it to the bases.
    compute_capabilities: str | None
    python: Python | None
    base_version: Version | None
    base_wheels: tuple[Path, ...]
    overlays: tuple[Path, ...]
    version_suffix: str | None  # Empty for the bare version.
    native_flags: Mapping[str, str | bool]
    bazel_options: tuple[str, ...]
    bazel_startup_options: tuple[str, ...]
    output_path: Path
    notes: tuple[str, ...]

    @property
    def has_cuda(self) -> bool:
        return any(kind is not Kind.JAXLIB for kind in self.kinds)

    @classmethod
    def from_arguments(cls, args: argparse.Namespace) -> "Options":
        _refuse_contradictions(args)
        _refuse_unsupported(args)
        notes: list[str] = []
        given = {flag.name: getattr(args, flag.name) for flag in NATIVE_FLAGS}
        native_flags = {name: value for name, value in given.items() if value not in (None, "")}
        return cls(
            kinds=_kinds(args, notes),
            cuda_major=_cuda_major(args),
            compute_capabilities=args.cuda_compute_capabilities or None,
            python=_python(args.python_version),
            base_version=_base_version(args.base_version),
            base_wheels=tuple(args.base_wheels),
            overlays=tuple(args.overlay),
            version_suffix="" if args.release else args.version_suffix or None,
            native_flags=native_flags,
            bazel_options=split_options(args.bazel_options),
            bazel_startup_options=split_options(args.bazel_startup_options),
            output_path=args.output_path,
            notes=tuple(notes),
        )


def _refuse_contradictions(args: argparse.Namespace) -> None:
    for first, second in (
        ("enable_cuda", "enable_rocm"),
        ("enable_nccl", "disable_nccl"),
        ("enable_mkl_dnn", "disable_mkl_dnn"),
        ("release", "version_suffix"),
        ("configure_only", "smoke"),
    ):
        if getattr(args, first) and getattr(args, second):
            raise UsageError(f"--{first} and --{second} contradict each other. Give one of them.")


def _refuse_unsupported(args: argparse.Namespace) -> None:
    if args.requirements_update or args.requirements_nightly_update:
        raise requirements_update_error()
    if args.editable:
        raise UsageError("--editable is not supported.", "Use --overlay, and reinstall the wheel.")
    if args.target_cpu in _OTHER_CPUS:
        raise UsageError(f"--target_cpu={args.target_cpu} is not supported: only Linux x86-64 is.")
    if args.target_cpu and args.target_cpu not in _HOST_CPUS:
        raise UsageError(f"--target_cpu={args.target_cpu} is unknown. We build for x86_64.")
    if args.build_gpu_kernel_plugin == "rocm":
        raise NeedsSourceError("--build_gpu_kernel_plugin=rocm")


def _kinds(args: argparse.Namespace, notes: list[str]) -> tuple[Kind, ...]:
    singles = set()
    if args.build_cuda_pjrt_plugin or args.build_gpu_pjrt_plugin:
        singles.add(Kind.PJRT)
    if args.build_cuda_kernel_plugin or args.build_gpu_kernel_plugin:
        singles.add(Kind.KERNELS)

    if args.wheels is not None:
        kinds = _listed_kinds(",".join(args.wheels))
        implied = singles or ({Kind.PJRT, Kind.KERNELS} if args.build_gpu_plugin else set())
        if implied - kinds or (args.enable_cuda and kinds == {Kind.JAXLIB}):
            raise UsageError(
                "--wheels leaves out a CUDA wheel that another flag asks for.",
                "Name every wheel in --wheels, and drop the other flag.",
            )
    elif singles:
        kinds = singles
        if args.build_gpu_plugin:
            notes.append("--build_gpu_plugin has no effect: another flag names the wheel to build.")
    elif args.enable_cuda or args.build_gpu_plugin:
        kinds = set(Kind)
        if not (args.enable_cuda and args.build_gpu_plugin):
            flag = "--enable_cuda" if args.enable_cuda else "--build_gpu_plugin"
            notes.append(f"{flag} builds all three wheels: jaxlib, CUDA PJRT and CUDA kernels.")
    else:
        kinds = {Kind.JAXLIB}

    for name in ("enable_cuda", "build_gpu_plugin"):
        if getattr(args, name) is False and kinds != {Kind.JAXLIB}:
            raise UsageError(f"--no{name} contradicts the flag that asks for a CUDA wheel.")
    return tuple(kind for kind in Kind if kind in kinds)


def _listed_kinds(text: str) -> set[Kind]:
    known = {name: kind for kind in Kind for name in (kind.value, kind.value.removeprefix("jax-"))}
    kinds = set()
    for name in text.replace(",", " ").replace("_", "-").split() or [""]:
        if _SOURCE_ONLY_WHEELS.fullmatch(name):
            raise NeedsSourceError(f"--wheels={name}")
        if name not in known:
            choices = ", ".join(kind.value for kind in Kind)
            raise UsageError(f"--wheels has no wheel called {name!r}.", f"Choose from {choices}.")
        kinds.add(known[name])
    return kinds


def _cuda_major(args: argparse.Namespace) -> int | None:
    majors = set(args.cuda_major_version or ())
    if args.cuda_version:
        major = args.cuda_version.partition(".")[0]
        if major not in map(str, CUDA_MAJORS):
            raise UsageError(f"--cuda_version={args.cuda_version} is not CUDA 12 or 13.")
        majors.add(major)
    if len(majors) > 1:
        raise UsageError("The flags ask for both CUDA 12 and CUDA 13. Build one at a time.")
    return int(majors.pop()) if majors else None


def _python(text: str | None) -> Python | None:
    python = Python.parse(text) if text else None
    if text and not python:
        raise UsageError(
            f"--python_version={text} is not a Python version such as 3.12 or 3.14-ft.",
            "An interpreter's path goes in --python_bin_path.",
        )
    return python


def _base_version(text: str | None) -> Version | None:
    try:
        return Version(text) if text else None
    except InvalidVersion:
        raise UsageError(f"--base_version={text} is not a version such as 0.12.1.") from None
