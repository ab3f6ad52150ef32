"""Prints what an interpreter is and holds. Others, from 3.8 on, run this as a script."""

from __future__ import annotations

import json
import os
import sys
import sysconfig
from collections.abc import Iterable
from typing import Any


def _version(package: str) -> str | None:
    from importlib import metadata  # It is slow to import, and most callers name no package.

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _has_headers(folder: str) -> bool:
    """Debian's pyconfig.h only includes one that its own compiler knows where to find."""
    try:
        with open(f"{folder}/pyconfig.h", "rb") as file:  # noqa: PTH123
            return b"#define SIZEOF_" in file.read() and os.path.exists(f"{folder}/Python.h")  # noqa: PTH110
    except OSError:
        return False


def describe(packages: Iterable[str]) -> dict[str, Any]:
    paths = sysconfig.get_paths()
    is_marked = os.path.exists(f"{paths['stdlib']}/EXTERNALLY-MANAGED")  # noqa: PTH110
    return {
        "version": "{}.{}.{}".format(*sys.version_info),
        "free_threaded": "t" in getattr(sys, "abiflags", ""),
        "build": sys.version,
        "packages": {package: _version(package) for package in packages},
        "has_headers": _has_headers(paths["include"]),
        "site_packages": paths["platlib"],
        "is_externally_managed": is_marked and sys.prefix == sys.base_prefix,
        # Without this script's own folder.
        "search_path": [folder for folder in sys.path if folder != __file__.rpartition("/")[0]],
    }


if __name__ == "__main__":
    print("\n" + json.dumps(describe(sys.argv[1:])))
