"""One model of a build request, whichever of JAX's two command lines spelled it."""

import argparse
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from jaxwright.bazel.rcfile import split_options
from jaxwright.errors import RequirementsUpdateError, UsageError
from jaxwright.fetch import offline
from jaxwright.request.native_flags import NATIVE_FLAGS
from jaxwright.wheel import cache_alone, targets
from jaxwright.wheel.kinds import CUDA_MAJORS, Kind
from jaxwright.wheel.tags import Python
from jaxwright.wheel.targets import NATIVE, Target

_PASS_THROUGH = re.compile(r"jax|jax-(rocm|oneapi)-(plugin|pjrt)|mosaic-gpu-cuda")
_PLATFORMS = {"cuda": "CUDA", "rocm": "ROCm", "oneapi": "oneAPI"}
_PATH_FLAGS = ("local_xla_path", "cuda_path", "cudnn_path", "rocm_path")


@dataclass(frozen=True)
class Options:
    kinds: tuple[Kind, ...]
    pass_through: tuple[str, ...]  # Wheels that a checkout builds and we add nothing to.
    cache_alone: bool
    platform: str | None  # Of the GPU wheels.
    from_source: tuple[Kind, ...] | None  # None for auto.
    cuda_major: int | None  # None leaves it to the bases.
    compute_capabilities: str | None
    python: Python | None
    target: Target
    base_version: Version | None
    base_wheels: tuple[Path, ...]
    overlays: tuple[Path, ...]
    kernels: tuple[Path, ...]
    version_suffix: str | None  # Empty for the bare version.
    native_flags: Mapping[str, str | bool]
    bazel_options: tuple[str, ...]
    bazel_startup_options: tuple[str, ...]
    xla_from_environment: bool
    output_path: Path
    offline_folder: Path
    strip: bool
    smoke: bool
    notes: tuple[str, ...]
    #: Those that a release builds in its other passes, so an overlay may hold their files too.
    other_cuda_majors: tuple[int, ...] = ()
    #: Of all its passes. That one's default base is theirs too, so that they have one version.
    oldest_python: Python | None = None

    @classmethod
    def from_arguments(cls, args: argparse.Namespace, environment: Mapping[str, str]) -> "Options":
        _refuse_contradictions(args)
        if args.requirements_update or args.requirements_nightly_update:
            raise RequirementsUpdateError
        notes: list[str] = []
        names = _wheel_names(args, notes)
        return cls(
            kinds=tuple(kind for kind in Kind if kind.value in names),
            pass_through=tuple(sorted(filter(_PASS_THROUGH.fullmatch, names))),
            cache_alone=cache_alone.NAME in names,
            platform=_platform(names),
            from_source=_from_source(args.from_source, names),
            cuda_major=_cuda_major(args),
            compute_capabilities=args.cuda_compute_capabilities or None,
            python=_python(args.python_version),
            target=_target(args, names),
            base_version=_base_version(args.base_version),
            base_wheels=tuple(args.base_wheels),
            overlays=tuple(args.overlay),
            kernels=tuple(args.kernels),
            version_suffix=_suffix(args),
            native_flags=_native_flags(args, environment),
            bazel_options=split_options(args.bazel_options),
            bazel_startup_options=split_options(args.bazel_startup_options),
            xla_from_environment=args.local_xla_path is None,
            output_path=args.output_path,
            offline_folder=args.offline or Path(offline.DEFAULT).absolute(),
            strip=bool(args.strip),
            smoke=bool(args.smoke),
            notes=tuple(notes),
        )


def _suffix(args: argparse.Namespace) -> str | None:
    # An editable install keeps its metadata, so its version must not change with each build.
    return "" if args.release else args.version_suffix or ("+editable" if args.editable else None)


def _native_flags(
    args: argparse.Namespace, environment: Mapping[str, str]
) -> dict[str, str | bool]:
    given = {flag.name: getattr(args, flag.name) for flag in NATIVE_FLAGS}
    if given["local_xla_path"] is None:
        given["local_xla_path"] = environment.get("JAXCI_XLA_GIT_DIR")
    if given["cuda_version"] in map(str, CUDA_MAJORS):
        del given["cuda_version"]  # It says no more than --cuda_major_version does.
    flags = {name: value for name, value in given.items() if value not in (None, "")}
    # Bazel runs in the checkout, where a relative path would mean something else.
    for name in flags.keys() & _PATH_FLAGS:
        flags[name] = os.path.abspath(os.path.expanduser(flags[name]))  # noqa: PTH100, PTH111
    if clang := flags.get("clang_path"):
        flags["clang_path"] = str(Path(shutil.which(clang) or clang).absolute())
    return flags


def _refuse_contradictions(args: argparse.Namespace) -> None:
    for first, second in (
        ("enable_cuda", "enable_rocm"),
        ("enable_nccl", "disable_nccl"),
        ("enable_mkl_dnn", "disable_mkl_dnn"),
        ("release", "version_suffix"),
        ("configure_only", "smoke"),
        ("configure_only", "install"),
        ("editable", "smoke"),
        ("editable", "strip"),
    ):
        given = vars(args) | {"install": args.install is not None}
        if given[first] and given[second]:
            raise UsageError(f"--{first} and --{second} contradict each other. Give one of them.")


def _target(args: argparse.Namespace, names: set[str]) -> Target:
    target = targets.BY_NAME.get(args.target_cpu or NATIVE.name)
    if target is None:
        raise UsageError(
            f"--target_cpu={args.target_cpu} is unknown.",
            f"There are: {', '.join(targets.BY_NAME)}.",
        )
    needs_this_machine = {
        "--kernels": args.kernels,
        "--strip": args.strip,
        "--install": args.install is not None,
        "--editable": args.editable,
        **{f"The wheel {name}": _PASS_THROUGH.fullmatch(name) for name in sorted(names)},
    }
    for what, is_asked in needs_this_machine.items():
        if is_asked and target != NATIVE:
            raise UsageError(f"{what} works for {NATIVE.title} only, not for {target.title}.")
    return target


def _wheel_names(args: argparse.Namespace, notes: list[str]) -> set[str]:
    """The wheels to build, as `--wheels` would list them."""
    gpu = "rocm" if args.enable_rocm or args.build_gpu_kernel_plugin == "rocm" else "cuda"
    plugins = {f"jax-{gpu}-pjrt", f"jax-{gpu}-plugin"}
    is_enabled = args.enable_cuda or args.enable_rocm
    singles = {
        name
        for name, is_asked in (
            ("jax-cuda-pjrt", args.build_cuda_pjrt_plugin),
            ("jax-cuda-plugin", args.build_cuda_kernel_plugin),
            (f"jax-{gpu}-pjrt", args.build_gpu_pjrt_plugin),
            (f"jax-{args.build_gpu_kernel_plugin}-plugin", args.build_gpu_kernel_plugin),
        )
        if is_asked
    }
    if args.wheels is not None:
        names = _listed("--wheels", ",".join(args.wheels))
        implied = singles or (plugins if args.build_gpu_plugin else set())
        if implied - names or (is_enabled and _platform(names) != _PLATFORMS[gpu]):
            raise UsageError(
                f"--wheels leaves out a {_PLATFORMS[gpu]} wheel that another flag asks for.",
                "Name every wheel in --wheels, and drop the other flag.",
            )
    elif singles:
        names = singles
        if args.build_gpu_plugin:
            notes.append("--build_gpu_plugin has no effect: another flag names the wheel to build.")
    elif is_enabled or args.build_gpu_plugin:
        names = {"jaxlib", *plugins}
        if not (is_enabled and args.build_gpu_plugin):
            flag = f"--enable_{gpu}" if is_enabled else "--build_gpu_plugin"
            notes.append(f"{flag} builds all three wheels: jaxlib, PJRT and the GPU kernels.")
    else:
        names = {"jaxlib"}

    platform = _platform(names)
    for flag in ("build_gpu_plugin", f"enable_{str(platform).lower()}"):
        if platform and getattr(args, flag, None) is False:
            raise UsageError(f"--no{flag} contradicts the flag that asks for a {platform} wheel.")
    return names


def _listed(flag: str, text: str) -> set[str]:
    kinds = [*(kind.value for kind in Kind), cache_alone.NAME]
    names = set()
    for word in text.replace(",", " ").replace("_", "-").split() or [""]:
        name = f"jax-{word}" if word.partition("-")[0] in _PLATFORMS else word
        if name not in kinds and not _PASS_THROUGH.fullmatch(name):
            hint = f"Choose from {', '.join(kinds)}, or with a checkout any of JAX's own."
            raise UsageError(f"{flag} has no wheel called {word!r}.", hint)
        names.add(name)
    return names


def _platform(names: set[str]) -> str | None:
    found = [title for word, title in _PLATFORMS.items() if any(word in name for name in names)]
    if len(found) > 1:
        raise UsageError(f"{found[0]} and {found[1]} wheels cannot be built in one run.")
    return found[0] if found else None


def _from_source(text: str, built: set[str]) -> tuple[Kind, ...] | None:
    keywords = {"auto": None, "all": tuple(Kind), "none": ()}
    if text in keywords:
        return keywords[text]
    names = _listed("--from_source", text)
    if extra := sorted(names - built):
        raise UsageError(f"--from_source names {extra[0]}, which is not being built.")
    return tuple(kind for kind in Kind if kind.value in names) or None


def _cuda_major(args: argparse.Namespace) -> int | None:
    majors = set(args.cuda_major_version or ())
    for major in majors - set(map(str, CUDA_MAJORS)):
        raise UsageError(f"--cuda_major_version={major} is not 12 or 13.")
    if args.cuda_version:
        major = args.cuda_version.partition(".")[0]
        if major not in map(str, CUDA_MAJORS):
            raise UsageError(f"--cuda_version={args.cuda_version} is not CUDA 12 or 13.")
        majors.add(major)
    if len(majors) > 1:
        raise UsageError(
            "The flags ask for both CUDA 12 and CUDA 13. Build one at a time, or use `release`."
        )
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
