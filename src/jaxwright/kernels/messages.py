"""Puts what compilers and the linker say into the user's terms: their paths, and what to do."""

import re
from collections.abc import Mapping

from jaxwright.errors import JaxwrightError
from jaxwright.kernels.folder import PROJECT_FORM

# Bzlmod puts the extension's name before a repository's.
_IN_REPOSITORY = r"(?:\./|/\S*?/)?external/(?:[\w.]*[+~]+)*jaxwright_"
_OBJECT = re.compile(
    rf"bazel-out/[\w-]+/bin/{_IN_REPOSITORY}request/kernels/[^/]+/_objects/(\S+)\.o\b"
)
_LINKER = re.compile(r"(?m)^\S*/bin/ld: |^collect2: .*\n?")
_SYMBOLS_SHOWN = 8
_NOT_FOUND = re.compile(r"fatal error: .*: No such file or directory")


class KernelMessages:
    def __init__(self, folders: Mapping[str, str]) -> None:
        """`folders` has the real path of each folder, by its path from `external/jaxwright_`."""
        self._folders = folders
        longest_first = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
        self._path = re.compile(f"{_IN_REPOSITORY}({longest_first})(?=/)")

    def with_real_paths(self, text: str) -> str:
        text = _OBJECT.sub(r"\1", text)
        return (
            self._path.sub(lambda match: self._folders[match[1]], text) if self._folders else text
        )

    def explain(self, error: JaxwrightError) -> None:
        """Reword the error."""
        message, hint = self.with_real_paths(_LINKER.sub("", error.message)).strip(), error.hint
        if missing := list(dict.fromkeys(re.findall(r"undefined reference to .(.*).", message))):
            message = f"The symbol {missing[0]} is unresolved."
            if missing[1:]:
                more = ["and more"] if missing[_SYMBOLS_SHOWN:] else []
                listed = (name[:200] for name in (*missing[:_SYMBOLS_SHOWN], *more))
                message = "\n  ".join(["These symbols are unresolved:", *listed])
            hint = (
                "Define each in a source for this platform, or list its library under `libraries` "
                "or `nvidia_libraries` in kernels.toml."
            )
            if any(re.match(r"_?Py[A-Z_]|nanobind::", name) for name in missing):
                hint = PROJECT_FORM
        elif re.search(r"fatal error: (pybind11/|nanobind/|Python\.h)", message):
            hint = PROJECT_FORM
        elif re.search(r"fatal error: (cuda|driver_types)\w*\.h: No such", message):
            hint = "If it is CUDA's host code, list it under `cuda_sources` in kernels.toml."
        elif _NOT_FOUND.search(message):
            hint = (
                "A compile sees only the files that are declared. In kernels.toml, list a header's "
                "folder under `include`, or its package under `conda_packages`. List it under "
                "`headers` too if a macro makes its name."
            )
        elif message.startswith("Linking ") and "cannot find " in message:
            hint = (
                "A link sees only the files that are declared. List a library under `libraries` in "
                "kernels.toml, or name its folder with --linkopt=-L/FOLDER."
            )
        error.message, error.hint = message, hint
