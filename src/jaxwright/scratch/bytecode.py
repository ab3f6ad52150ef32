"""Carries the bytecode of an index's packages from one scratch environment to the next.

Otherwise each environment compiles JAX, NumPy and SciPy again. Python checks each file against the
date and size of its source, and uv's links keep those, so a file that does not fit is not used.
"""

import contextlib
import csv
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from jaxwright.host.files import short_digest

#: Gives the folder that is kept under a name.
Keeper = Callable[[str], Path]


def restore(site_packages: Path, keeper: Keeper) -> None:
    for name, _ in _packages(site_packages):
        kept = keeper(name)
        for file in kept.rglob("*.pyc"):
            _link(file, site_packages / file.relative_to(kept))


def keep(site_packages: Path, keeper: Keeper) -> None:
    for name, record in _packages(site_packages):
        kept, rows = keeper(name), csv.reader(record.splitlines())
        folders = {row[0].rpartition("/")[0] for row in rows if row and row[0].endswith(".py")}
        for folder in (folder for folder in folders if folder and ".." not in folder):
            for file in (site_packages / folder / "__pycache__").glob("*.pyc"):
                _link(file, kept / file.relative_to(site_packages))


def _packages(site_packages: Path) -> Iterator[tuple[str, str]]:
    """Yield a name for each package's files, and its RECORD. A wheel under test has new dates."""
    for info in site_packages.glob("*.dist-info"):
        with contextlib.suppress(OSError, ValueError):
            if not (info / "direct_url.json").exists():
                record = (info / "RECORD").read_text(encoding="utf-8")
                date = str((info / "METADATA").stat().st_mtime_ns)
                files = "".join(line for line in record.splitlines() if ".py," in line)
                yield f"bytecode-{short_digest(files, date)}", record


def _link(file: Path, link: Path) -> None:
    with contextlib.suppress(OSError):  # It is there already, or hard links do not work here.
        link.parent.mkdir(parents=True, exist_ok=True)
        os.link(file, link)
