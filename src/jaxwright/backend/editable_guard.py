"""Stops an editable install from running kernels whose sources have changed since it was built.

This file is copied into the install, beside a JSON file of the same name. Python imports it at
every start, so it does nothing more until one of the project's modules is imported.
"""

import sys

SCHEMA = 1


class Guard:
    def __init__(self, *modules: str) -> None:
        self.modules = modules

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self.modules:
            _check()


def install(*modules: str) -> None:
    sys.meta_path.insert(0, Guard(*modules))


def digest_of(path: str) -> str | None:
    import hashlib

    try:
        with open(path, "rb") as file:  # noqa: PTH123
            return hashlib.sha256(file.read()).hexdigest()
    except OSError:
        return None


def _check() -> None:
    import json
    from pathlib import Path

    record = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    for path, digest in record["sources"].items():
        if digest_of(path) != digest:
            raise ImportError(
                f"{path} has changed since the kernels of {record['name']} were compiled. "
                f"To compile them again, run: {record['command']}"
            )
