"""Checks a command's flags, and makes a request of them."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from jaxwright import cuda
from jaxwright.bazel import caches
from jaxwright.bazel.rcfile import split_options
from jaxwright.errors import RequirementsUpdateError, UsageError
from jaxwright.host.abi import Python
from jaxwright.host.files import expand_home
from jaxwright.jax_wheels import selection
from jaxwright.kernels.pyproject import OUR_BACKEND, Pyproject
from jaxwright.plugins.description import PluginDescription
from jaxwright.request.fields import command_line, flags_of, listed, path, paths, text, words
from jaxwright.request.flags import (
    CONTRADICTIONS,
    BuildFlags,
    CompileFlags,
    ConfigureFlags,
    JaxWheelFlags,
    KernelsFlags,
    MakeFlags,
    NightlyFlags,
    PluginFlags,
    ReleaseFlags,
    SmokeFlags,
    ToolchainFlags,
)
from jaxwright.request.request import (
    ConfigureRequest,
    KernelsRequest,
    Pep517Request,
    PluginRequest,
    Request,
)
from jaxwright.wheel import ffi, machines, names
from jaxwright.wheel.distributions import NATIVE_KINDS, Kind
from jaxwright.wheel.machines import NATIVE, Machine

_JAX_NIGHTLIES = (
    "https://us-python.pkg.dev/ml-oss-artifacts-published/"
    "jax-public-nightly-artifacts-registry/simple/"
)
_PATH_FLAGS = ("local_xla_path", "cuda_path", "cudnn_path", "rocm_path")


def request_of(flags: MakeFlags, environ: Mapping[str, str]) -> Request:
    for first, second in CONTRADICTIONS:
        if getattr(flags, first, None) and getattr(flags, second, None):
            raise UsageError(f"--{first} and --{second} contradict each other. Give one of them.")
    is_release, install = isinstance(flags, ReleaseFlags), getattr(flags, "install", None)
    request = Request(
        output_path=path(
            "--output_path", "dist" if flags.output_path is None else flags.output_path
        ),
        is_release=is_release,
        smoke=is_release if flags.smoke is None else flags.smoke,
        install="" if install is True else text(install),
        dry_run=bool(flags.dry_run),
        given=command_line(flags),
    )
    if isinstance(flags, ReleaseFlags) and flags.index is not None:
        request = replace(request, index=path("--index", flags.index), index_url=_index_url(flags))
    if isinstance(flags, CompileFlags):
        caches.remote_options(flags.remote_cache, flags.remote_executor)  # Refuses a wrong URL.
        request = replace(
            request,
            cuda_majors=_cuda_majors(flags),
            compute_capabilities=",".join(words(flags.cuda_compute_capabilities)) or None,
            bazel_path=text(flags.bazel_path),
            bazel_options=split_options(listed(flags.bazel_options)),
            bazel_startup_options=split_options(listed(flags.bazel_startup_options)),
            remote_cache=flags.remote_cache,
            remote_executor=flags.remote_executor,
        )
    if isinstance(flags, JaxWheelFlags):
        return _with_jax_wheels(request, flags, environ)
    if isinstance(flags, KernelsFlags):
        return _with_kernels(request, flags)
    assert isinstance(flags, PluginFlags)
    return replace(request, own_wheel=_plugin(flags))


def tests_of(flags: KernelsFlags | SmokeFlags) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the words of --test_command, and its requirements."""
    requires = tuple(listed(flags.test_requires))
    try:
        command = tuple(shlex.split(flags.test_command or ""))
        [*map(Requirement, requires)]
    except ValueError as error:
        flag = "--test_requires" if isinstance(error, InvalidRequirement) else "--test_command"
        raise UsageError(f"{flag}: {error}") from None
    if operator := next((word for word in command if word in ("&&", "||", "|", ";", ">")), None):
        raise UsageError(f"--test_command is not run by a shell, so it cannot hold {operator}.")
    if requires and not command:
        raise UsageError("--test_requires is for --test_command, which is not given.")
    return command, requires


def project_request_of(flags: ConfigureFlags) -> ConfigureRequest:
    majors, gpus = _cuda_majors(flags), ",".join(words(flags.cuda_compute_capabilities))
    if not flags.enable_cuda and (majors or gpus or flags.nvidia_libraries):
        raise UsageError("The flags for CUDA have no effect without --enable_cuda.")
    major = next(iter(majors), cuda.DEFAULT_MAJOR)
    return ConfigureRequest(
        folder=path("DIR", flags.folder or "."),
        min_jaxlib=version_of("--min_jaxlib=", flags.min_jaxlib, "0.6.0"),
        cuda_major=major if flags.enable_cuda else None,
        architectures=cuda.parse_architectures(gpus, major) if gpus else (),
        nvidia_libraries=bool(flags.nvidia_libraries),
        bazel_path=text(flags.bazel_path),
    )


def nightly_index_of(flags: NightlyFlags, environ: Mapping[str, str]) -> str:
    url = flags.nightly_index
    if url is None:
        url = environ.get("JAXWRIGHT_NIGHTLY_INDEX", _JAX_NIGHTLIES)
    # It is not quoted, since in such a URL we could not tell which part is the password.
    if url and not re.fullmatch(r"https?://([^\s/?#]*@)?[^\s@/?#]+(/[^\s@#]*)?|file://.*", url):
        raise UsageError(
            "The nightly index is not an http, https or file URL.",
            "Check --nightly_index and JAXWRIGHT_NIGHTLY_INDEX. Percent-encode a password.",
        )
    return url


def version_of(flag: str, given: object, example: str = "0.12.1") -> Version:
    try:
        return Version(str(given))
    except InvalidVersion:
        raise UsageError(f"{flag}{given} is not a version such as {example}.") from None


def _index_url(flags: ReleaseFlags) -> str | None:
    if "://" in str(flags.index):
        raise UsageError("--index takes a folder. The address that serves it goes in --index_url.")
    if not flags.index_url:
        return None
    # It is published in each summary, so it may hold no password, and is not quoted here.
    if not re.fullmatch(r"(https?://|file:///)[\w.~:/%+=,\[\]-]+", flags.index_url, re.ASCII):
        raise UsageError(
            "--index_url is not a plain http, https or file URL.",
            "Leave out any user, password and query, and percent-encode other characters.",
        )
    return flags.index_url.rstrip("/").removesuffix("/simple") + "/simple/"


def _with_kernels(request: Request, flags: KernelsFlags) -> Request:
    folder, specs = path("DIR", flags.folder), tuple(map(str, listed(flags.conda_packages)))
    oldest = version_of("--min_jaxlib=", flags.min_jaxlib, "0.6.0") if flags.min_jaxlib else None
    own: KernelsRequest | Pep517Request
    if flags.name is not None:
        names.check_distribution(flags.name)
        oldest = oldest or ffi.OLDEST_JAXLIB
        own = KernelsRequest(flags.name, _own_version(flags), folder, oldest, flags.enable_cuda)
    elif not folder.is_dir():
        raise UsageError(f"There is no folder or sdist at {folder}.")
    elif (pyproject := Pyproject.read(folder)).backend == OUR_BACKEND:
        from jaxwright.kernels.folder_metadata import KernelProject  # It is slow to import.

        project, oldest = KernelProject.of(pyproject), oldest or ffi.OLDEST_JAXLIB
        version = _own_version(flags) or project.version
        own = KernelsRequest(project.name, version, folder, oldest, flags.enable_cuda, project.info)
    else:
        settings, exclude = _config_settings(flags), tuple(listed(flags.exclude))
        own = Pep517Request(pyproject, oldest, flags.enable_cuda, settings, exclude)
    if isinstance(own, KernelsRequest) and len(request.cuda_majors) > 1:
        raise UsageError("A folder of kernels is built for one --cuda_major_version at a time.")
    command, requires = tests_of(flags)
    if command and flags.smoke is False:
        command = ()
    return replace(
        request,
        own_wheel=own,
        pythons=_pythons(flags) if isinstance(own, Pep517Request) else (),
        conda_packages=tuple(dict.fromkeys(specs)),
        conda_lock=None if flags.conda_lock is None else path("--conda_lock", flags.conda_lock),
        smoke=request.smoke or bool(command),
        test_command=command,
        test_requires=requires,
    )


def _config_settings(flags: KernelsFlags) -> dict[str, str | list[str]]:
    """As `python -m build` has them: a key that is given again makes a list."""
    found: dict[str, list[str]] = {}
    for key, _, value in (setting.partition("=") for setting in listed(flags.config_setting)):
        if not key:
            raise UsageError("--config_setting takes KEY=VALUE.")
        found.setdefault(key, []).append(value)
    return {key: values if values[1:] else values[0] for key, values in found.items()}


def _own_version(flags: KernelsFlags | PluginFlags) -> Version | None:
    return None if flags.version is None else version_of("--version=", flags.version, "1.2.0")


def _plugin(flags: PluginFlags) -> PluginRequest:
    names.check_distribution(name := flags.name)
    version = _own_version(flags)
    try:
        priority = int(flags.priority)
    except ValueError:
        raise UsageError(f"--priority={flags.priority} is not a whole number.") from None
    library = path("LIBRARY", flags.library)
    description = PluginDescription.of(name, library, priority, listed(flags.option))
    return PluginRequest(name, version, library, description, tuple(listed(flags.exclude)))


def _with_jax_wheels(request: Request, flags: JaxWheelFlags, environ: Mapping[str, str]) -> Request:
    if flags.requirements_update or flags.requirements_nightly_update:
        raise RequirementsUpdateError
    notes: list[str] = []
    wheels = selection.wheel_names(flags, notes)
    editable = isinstance(flags, BuildFlags) and bool(flags.editable)
    # An editable install keeps its metadata, so its version must not change with each build.
    suffix = flags.version_suffix or ("+editable" if editable else None)
    base = None if flags.base_version == "nightly" else flags.base_version
    return replace(
        request,
        kinds=tuple(kind for kind in NATIVE_KINDS if kind.value in wheels),
        pass_through=tuple(sorted(filter(selection.PASS_THROUGH.fullmatch, wheels))),
        jax_cache=selection.JAX_CACHE in wheels,
        gpu_platform=selection.gpu_platform(wheels),
        pythons=_pythons(flags),
        machine=_machine(flags, wheels),
        base_version=version_of("--base_version=", base) if base else None,
        nightly=flags.base_version == "nightly",
        base_wheels=paths("--base_wheels", flags.base_wheels),
        patches=paths("--patch", flags.patch),
        overlays=paths("--overlay", flags.overlay),
        kernels=paths("--kernels", flags.kernels),
        version_suffix="" if flags.release else suffix,
        strip=bool(flags.strip),
        jax_source=text(flags.jax_source),
        from_source=_from_source(flags, wheels),
        native_flags=_native_flags(flags, environ),
        python_bin_path=text(flags.python_bin_path),
        editable=editable,
        configure_only=isinstance(flags, BuildFlags) and bool(flags.configure_only),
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


def _machine(flags: JaxWheelFlags, wheels: set[str]) -> Machine:
    machine = machines.BY_NAME.get(flags.target_cpu or NATIVE.name)
    if machine is None:
        raise UsageError(
            f"--target_cpu={flags.target_cpu} is unknown.",
            f"There are: {', '.join(machines.BY_NAME)}.",
        )
    local = [f"--{f}" for f in ("kernels", "strip", "install", "editable") if getattr(flags, f, 0)]
    local += [
        f"The wheel {n}" for n in sorted(wheels - {"jax"}) if selection.PASS_THROUGH.fullmatch(n)
    ]
    if local and machine != NATIVE:
        raise UsageError(f"{local[0]} works for {NATIVE.title} only, not for {machine.title}.")
    return machine


def _from_source(flags: JaxWheelFlags, wheels: set[str]) -> tuple[Kind, ...] | None:
    keywords = {"auto": None, "all": NATIVE_KINDS, "none": ()}
    if isinstance(flags.from_source, str) and flags.from_source in keywords:
        return keywords[flags.from_source]
    named = selection.names_in("--from_source", flags.from_source)
    if extra := sorted(named - wheels):
        raise UsageError(f"--from_source names {extra[0]}, which is not being built.")
    return tuple(kind for kind in NATIVE_KINDS if kind.value in named) or None


def _cuda_majors(flags: ToolchainFlags) -> tuple[int, ...]:
    majors, known = words(flags.cuda_major_version), list(map(str, cuda.MAJORS))
    for major in (major for major in majors if major not in known):
        raise UsageError(f"--cuda_major_version={major} is not 12 or 13.")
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
