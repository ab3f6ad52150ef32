"""Stand-ins for what Bazel itself depends on, so that it downloads nothing.

To find our toolchains, Bazel loads every one that it registers: those of C++, Java and the shell.
They are made empty here. Our rules need only a few constraints of `platforms`.
"""

from collections.abc import Mapping
from pathlib import Path

from jaxwright.bazel.rcfile import release_of
from jaxwright.host.files import write_if_changed

_PUBLIC = 'package(default_visibility = ["//visibility:public"])\n'
_HOST = '["@platforms//cpu:x86_64", "@platforms//os:linux"]'


def _constraints(setting: str, *values: str) -> str:
    lines = (f'constraint_value(name = "{v}", constraint_setting = ":{setting}")\n' for v in values)
    return f'{_PUBLIC}constraint_setting(name = "{setting}")\n{"".join(lines)}'


def _macros(*names: str) -> str:
    return "".join(f"def {name}(**_):\n    pass\n" for name in names)


MODULES = (
    *("apple_support", "buildozer", "platforms", "protobuf", "rules_cc", "rules_java"),
    *("rules_license", "rules_python", "rules_shell", "zlib"),
)
FOR_BZLMOD = {
    **{f"{name}/MODULE.bazel": f'module(name = "{name}")\n' for name in MODULES},
    "platforms/host/BUILD": _PUBLIC + f'platform(name = "host", constraint_values = {_HOST})\n',
    "platforms/host/constraints.bzl": f"HOST_CONSTRAINTS = {_HOST}\n",
    "platforms/os/BUILD": _constraints("os", "linux", "windows"),
    "platforms/cpu/BUILD": _constraints("cpu", "aarch64", "x86_64"),
    "rules_shell/shell/BUILD": "",
    "rules_shell/shell/sh_binary.bzl": _macros("sh_binary"),
}

_REPOSITORIES = ("local_config_cc_toolchains", "rules_java_builtin")
_FOR_WORKSPACE = {
    **{f"{name}/WORKSPACE": "" for name in _REPOSITORIES},
    "local_config_cc_toolchains/BUILD": "",
    "rules_java_builtin/java/BUILD": "",
    "rules_java_builtin/java/repositories.bzl": _macros(
        "rules_java_dependencies", "rules_java_toolchains"
    ),
    "rules_java_builtin/toolchains/BUILD": "",
    "rules_java_builtin/toolchains/jdk_build_file.bzl": 'JDK_BUILD_TEMPLATE = ""\n',
    "rules_java_builtin/toolchains/local_java_repository.bzl": _macros("local_java_repository"),
}


def options(cache: Path, bazel_version: str) -> list[str]:
    folder = cache / "placeholders"
    if _files(bazel_version) is _FOR_WORKSPACE:
        overrides = (f"--override_repository={name}={folder / name}" for name in _REPOSITORIES)
        return ["--noenable_bzlmod", *overrides]
    return [
        *("--enable_bzlmod", "--lockfile_mode=off", "--incompatible_autoload_externally="),
        *(f"--{flag}=@@platforms//host" for flag in ("host_platform", "platforms")),
        f"--registry={(folder / 'empty-registry').as_uri()}",
        *(f"--override_module={name}={folder / name}" for name in MODULES),
    ]


def write(cache: Path, bazel_version: str) -> None:
    for name, text in _files(bazel_version).items():
        write_if_changed(cache / "placeholders" / name, text)


def is_ours(folder: Path) -> bool:
    """Whether one repository's folder holds just the files that `write` gives it."""
    known = {**FOR_BZLMOD, **_FOR_WORKSPACE}
    files = [path for path in folder.rglob("*") if path.is_file()]
    names = (path.relative_to(folder.parent).as_posix() for path in files)
    return bool(files) and all(map(known.__contains__, names))


def _files(bazel_version: str) -> Mapping[str, str]:
    """Bazel 9 reads no WORKSPACE."""
    return FOR_BZLMOD if release_of(bazel_version) >= (9,) else _FOR_WORKSPACE
