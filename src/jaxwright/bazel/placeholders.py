"""Stand-ins for the modules that Bazel 9 depends on, so that it downloads nothing.

Our rules use none of them. Bazel loads only the few files that are given here.
"""

from pathlib import Path

from jaxwright.host.files import write_if_changed

MODULES = (
    *("apple_support", "buildozer", "platforms", "protobuf", "rules_cc", "rules_java"),
    *("rules_license", "rules_python", "rules_shell", "zlib"),
)

_PUBLIC = 'package(default_visibility = ["//visibility:public"])\n'

FILES = {
    **{f"{name}/MODULE.bazel": f'module(name = "{name}")\n' for name in MODULES},
    "platforms/host/BUILD": _PUBLIC + 'platform(name = "host")\n',
    "platforms/os/BUILD": (
        _PUBLIC + 'constraint_setting(name = "os")\n'
        'constraint_value(name = "windows", constraint_setting = ":os")\n'
    ),
    "rules_shell/shell/BUILD": "",
    "rules_shell/shell/sh_binary.bzl": "def sh_binary(**_):\n    pass\n",
}


def options(folder: Path) -> list[str]:
    return [
        *("--enable_bzlmod", "--lockfile_mode=off", "--incompatible_autoload_externally="),
        *(f"--{flag}=@@platforms//host" for flag in ("host_platform", "platforms")),
        f"--registry={(folder / 'empty-registry').as_uri()}",
        *(f"--override_module={name}={folder / name}" for name in MODULES),
    ]


def write(folder: Path) -> None:
    for name, text in FILES.items():
        write_if_changed(folder / name, text)
