"""Says what an interpreter is and holds. Other interpreters, from 3.8 on, run this as a script."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from importlib import metadata
from typing import TypedDict


class Facts(TypedDict):
    minor: int
    free_threaded: bool
    build: str
    packages: dict[str, str | None]


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def describe(packages: Iterable[str]) -> Facts:
    return {
        "minor": sys.version_info.minor,
        "free_threaded": "t" in sys.abiflags,
        "build": sys.version,
        "packages": {package: _version(package) for package in packages},
    }


if __name__ == "__main__":
    if sys.argv[1:] == ["--search-path"]:
        # Less this script's own folder, unless the interpreter's options left that out.
        folders = [folder for folder in sys.path if folder != __file__.rpartition("/")[0]]
        print(json.dumps({"version": "{}.{}.{}".format(*sys.version_info), "path": folders}))
    else:
        print(json.dumps(describe(sys.argv[1:])))
