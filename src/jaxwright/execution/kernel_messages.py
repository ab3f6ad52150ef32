"""Puts what compilers and the linker say into the user's terms: their paths, and what to do."""

import re
from collections.abc import Mapping

from jaxwright.errors import JaxwrightError

# Bzlmod puts the extension's name before a repository's.
_IN_REPOSITORY = r"(?:\./|/\S*?/)?external/(?:[\w.]*[+~]+)*jaxwright_"
_OBJECT = re.compile(
    rf"bazel-out/[\w-]+/bin/{_IN_REPOSITORY}request/kernels/[^/]+/_objects/(\S+)\.o\b"
)
_LINKER = re.compile(r"(?m)^\S*/bin/ld: |^collect2: .*\n?")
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
        if missing := re.search(r"undefined reference to .(.*).", message):
            message = f"The symbol {missing[1]} is unresolved:\n" + message.partition("\n")[2]
            hint = (
                "Define it in one of the folder's sources for this platform, or list its NVIDIA "
                "library under `nvidia_libraries` in kernels.toml."
            )
        elif _NOT_FOUND.search(message):
            hint = (
                "A compile sees only the files that are declared. In kernels.toml, list a header's "
                "folder under `include`. List it under `headers` too if a macro makes its name."
            )
        elif message.startswith("Linking ") and "cannot find " in message:
            hint = (
                "A link sees only the files that are declared. Name a library by its absolute path "
                "in a --linkopt, or its folder with --linkopt=-L/FOLDER."
            )
        error.message, error.hint = message, hint
