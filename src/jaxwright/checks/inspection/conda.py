"""What conda, mamba and micromamba record of an environment, in its conda-meta folder."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from jaxwright.checks.inspection.integrity import ANY_CONTENT, Recorded, faults
from jaxwright.frozen import frozen

_TOOLS = ("mamba", "micromamba", "conda")


@frozen
class Record:
    prefix: Path
    name: str
    version: str
    build: str
    channel: str
    files: Sequence[Recorded] = field(repr=False)  # Those in site-packages, relative to it.


def record_of(info: Path, installer: str) -> Record | None:
    """The conda package that owns a .dist-info folder. pip may have replaced what conda put in."""
    # One conda package may hold several of Python's, as the CUDA build of jaxlib does.
    name = None if installer == "conda" else info.stem.partition("-")[0]
    for record in records_in(info.parent, name, holding=f"/{info.name}"):
        if installer in ("conda", "") or _is_as_recorded(record, info / "INSTALLER"):
            return record
    return None


def records_in(site_packages: Path, name: str | None, holding: str = "") -> Iterator[Record]:
    """Only those are parsed whose text holds `holding`, since together they are large."""
    for prefix, file in _records(site_packages):
        if not name or canonicalize_name(file.name.rsplit("-", 2)[0]) == canonicalize_name(name):
            with contextlib.suppress(AttributeError, KeyError, OSError, TypeError, ValueError):
                if os.fsencode(holding) in (text := file.read_bytes()):
                    yield _read(prefix, json.loads(text), site_packages)


def owned_among(folder: Path, names: Collection[str]) -> set[str]:
    """The files and folders that any conda package lists, even one with no .dist-info."""
    found: set[str] = set()
    for prefix, file in _records(folder) if names else ():
        with contextlib.suppress(OSError):
            start, text = folder.relative_to(prefix), file.read_text(errors="replace")
            if f'"{start}/' in text:
                paths = set(re.findall(f'"{re.escape(str(start))}/([^"]+)"', text))
                found |= {n for n in names for path in paths if f"{path}/".startswith(f"{n}/")}
    return found


def tool_for(prefix: Path, environ: Mapping[str, str]) -> str | None:
    """The program that last changed the environment, or else any that is here."""
    if any(prefix.glob("conda-meta/pixi*")):  # pixi would undo it, from its lock file.
        return None
    used: list[str] = []
    with contextlib.suppress(OSError):
        history = (prefix / "conda-meta/history").read_text(errors="replace")
        used = re.findall(r"(?m)^# cmd: (.*?(?:mamba|conda)) (?:create|install|up|re|env)", history)
    names = [Path(tool).name for tool in reversed(used)]
    # With these, the name on PATH may be only a function of the user's shell.
    active = [environ.get(variable, "") for variable in ("MAMBA_EXE", "CONDA_EXE")]
    active.sort(key=lambda tool: Path(tool).name not in names[:1])
    for tool in (*used[-1:], *names[:1], *active, *_TOOLS, f"{prefix}/bin/conda"):
        if Path(tool).name in _TOOLS and shutil.which(tool, path=environ.get("PATH")):
            return tool
    return None


def _records(inside: Path) -> Iterator[tuple[Path, Path]]:
    for prefix in inside.parents:
        if os.path.isdir(prefix / "conda-meta"):  # noqa: PTH112 (Path may raise)
            yield from ((prefix, file) for file in prefix.glob("conda-meta/*.json"))
            return


def _read(prefix: Path, fields: dict[str, Any], site_packages: Path) -> Record:
    details = {entry["_path"]: entry for entry in fields.get("paths_data", {}).get("paths", ())}
    start, files = f"{site_packages.relative_to(prefix)}/", []
    for path in (path for path in fields["files"] if path.startswith(start)):
        name, entry = path.removeprefix(start), details.get(path, {})
        digest = entry.get("sha256")
        # conda writes the prefix into some files.
        is_copied = entry.get("path_type") == "hardlink" and "prefix_placeholder" not in entry
        if digest and is_copied and entry.get("sha256_in_prefix", digest) == digest:
            files.append(Recorded(name, f"sha256={digest}", str(entry.get("size_in_bytes", ""))))
        else:
            files.append(Recorded(name, ANY_CONTENT, ""))
    channel = str(fields.get("channel") or "").removesuffix(f"/{fields.get('subdir')}")
    return Record(prefix, fields["name"], fields["version"], fields["build"], channel, files)


def _is_as_recorded(record: Record, file: Path) -> bool:
    listed = [f for f in record.files if f.name == f"{file.parent.name}/{file.name}"]
    return bool(listed) and not faults(file.parents[1], listed)
