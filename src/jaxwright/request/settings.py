"""Flags in a file: `jaxwright.toml`, or `[tool.jaxwright]`. Standard library only.

What a key takes is read from its flag's field, so a new flag needs nothing here.
"""

import dataclasses
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxwright.errors import UsageError, nearest
from jaxwright.frozen import frozen
from jaxwright.host.files import expand_home
from jaxwright.request import flags as all_flags
from jaxwright.request.fields import Flag, listed, path, words
from jaxwright.request.values import Field, takes

FILE_NAME, PYPROJECT = "jaxwright.toml", "pyproject.toml"
SCHEMA = 1
MAX_SIZE = 1 << 20

_MAY_HAVE_OUR_TABLE = re.compile(rb"""tool["']?\s*\.\s*["']?jaxwright\b|\[\s*tool\s*\]""")
_OF_A_GPU = re.compile("cuda|rocm|oneapi")
_REMOTE = re.compile(r"\w[\w+.-]*://|[\w.-]+@[\w.-]+:")
#: A command's argument, the key that is its default, and the flag that makes that needless.
_ARGUMENTS = {
    "smoke": ("wheels", "output_path", "python"),
    "audit": ("wheels", "output_path", ""),
    "lock": ("version", "base_version", "toolchains"),
}
#: These commands work on what others make, and so read their tables too, the weakest first.
_ALSO_READS = {"patch": ("build", "release"), "yank": ("release",)}
#: At the top of the file, these keys were written for other commands.
_ONLY_IN_ITS_TABLE = {
    "configure": ("target_cpu",),
    "kernels": ("target_cpu",),
    "release": ("test_command", "test_requires"),
    "bisect": (
        "cuda_major_version",
        "enable_cuda",
        "jax_source",
        "json",
        "python_version",
        "timeout",
    ),
}


@frozen
class SettingsFile(os.PathLike[str]):
    """The file that a call has read. It stands as the value of `--settings`."""

    path: Path
    others: tuple[str, ...]  # The keys at its top that the command has no flag for.
    hides: Path | None  # The pyproject.toml beside it, if that has settings too.

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return os.path.relpath(self.path)


def merge_settings(
    command: str, given: Mapping[str, Any], *, leaving_out: Iterable[str] = ()
) -> dict[str, Any]:
    """Return the keywords that were `given`, and the settings file's for the other flags."""
    project = given.get("folder") if command == "kernels" else None
    file, table = _found(given.get("settings"), None if given.get("name") else project)
    if file is None:
        return dict(given)
    try:
        shared, own = _checked(table, file.parent)
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from None
    known = _flags_of(command)
    values = {k: v for k, v in shared.items() if k in known and _is_shared(known[k], v)}
    values = {k: v for k, v in values.items() if k not in _ONLY_IN_ITS_TABLE.get(command, ())}
    others = set() if command in _ALSO_READS else shared.keys() - values.keys()
    argument, key, unless = _ARGUMENTS.get(command, ("", "", ""))
    if key in shared and not (given.get(unless) or own.get(command, {}).get(unless)):
        values[argument], others = shared[key], others - {key}
    values = {key: _value(known[key], value, file.parent) for key, value in values.items()}
    for name in (*_ALSO_READS.get(command, ()), command):
        values = _over(values, {k: v for k, v in own.get(name, {}).items() if k in known})
    typed = {key: value for key, value in given.items() if value is not None}
    merged = _over({k: v for k, v in values.items() if k not in leaving_out}, typed)
    # --patch= turns off what the file says, though an empty path is an error otherwise.
    for key in typed.keys() & values.keys():
        if listed(typed[key]) == [""] and key != "nightly_index":
            del merged[key]
    if command == "release" and "patch" not in {*values, *typed}:
        _refuse_patches_of_build(file, own.get("build", {}).get("patch"))
    beside = file.with_name(PYPROJECT)
    hides = beside if file.name == FILE_NAME and _table_in(beside) is not None else None
    return merged | {"settings": SettingsFile(file, tuple(sorted(others)), hides)}


def _refuse_patches_of_build(file: Path, patches: object) -> None:
    if names := ", ".join(Path(patch).name for patch in listed(patches)):
        raise UsageError(
            f"{file} lists {names} under [build] alone, so the release would go out unpatched.",
            "Move `patch` to the top of the file. If that is what you want, put `patch = []` under "
            "[release].",
        )


def _over(weaker: Mapping[str, Any], stronger: Mapping[str, Any]) -> dict[str, Any]:
    """A flag also beats those that contradict it, and the other ways to choose the wheels."""
    beaten = {
        other
        for pair in all_flags.CONTRADICTIONS
        for name, other in (pair, pair[::-1])
        if stronger.get(name)
    }
    if stronger.keys() & all_flags.CHOOSING_WHEELS:
        beaten |= all_flags.CHOOSING_WHEELS
    kept = {key: value for key, value in weaker.items() if key not in beaten}
    if not any(map(stronger.get, all_flags.CHOOSING_WHEELS)) and "wheels" not in stronger:
        # --noenable_cuda chooses no wheels. It only takes those of the GPU away.
        others = [name for name in words(weaker.get("wheels")) if not _OF_A_GPU.search(name)]
        kept |= {"wheels": others} if others and "wheels" in beaten else {}
    return kept | dict(stronger)


def _found(named: Any, project: Any) -> tuple[Path | None, dict[str, Any]]:
    if named is not None:
        if not os.fspath(named):
            return None, {}
        file = path("--settings", named)
        table = _table_in(file) if file.name == PYPROJECT and file.is_file() else _read(file)
        if table is None:
            raise UsageError(f"{file} has no [tool.jaxwright] table.")
        return file, table
    for folder in (*_folders(), *([path("DIR", project)] if project else [])):
        if os.path.lexists(folder / FILE_NAME):
            return folder / FILE_NAME, _read(folder / FILE_NAME)
        if (table := _table_in(folder / PYPROJECT)) is not None:
            return folder / PYPROJECT, table
    return None, {}


def _folders() -> Sequence[Path]:
    """The current folder, and those above it in its Git repository. Others may be anybody's."""
    folders = (here := Path.cwd(), *here.parents)
    roots = (n for n, folder in enumerate(folders) if os.path.lexists(folder / ".git"))
    return folders[: next(roots, 0) + 1]


def _table_in(pyproject: Path) -> Any:
    """A project's file is none of our business, valid or not, unless it names us."""
    if not (os.access(pyproject, os.R_OK) and pyproject.is_file()):
        return None
    with pyproject.open("rb") as file:
        text = file.read(MAX_SIZE)
    if not (b"jaxwright" in text and _MAY_HAVE_OUR_TABLE.search(text)):
        return None
    tools = _read(pyproject).get("tool")
    return tools.get("jaxwright") if isinstance(tools, dict) else None


def _read(file: Path) -> dict[str, Any]:
    import tomllib

    if not file.is_file() or file.stat().st_size > MAX_SIZE:
        raise UsageError(f"There is no settings file of at most {MAX_SIZE >> 20} MiB at {file}.")
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, RecursionError, ValueError) as error:
        raise UsageError(f"{file}: {getattr(error, 'strerror', error)}.") from None


def _checked(table: Any, folder: Path) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Return the keys at the top, and each command's values. The whole file is always checked."""
    if not isinstance(table, dict):
        raise ValueError("tool.jaxwright must be a table.")
    if table.pop("schema", SCHEMA) != SCHEMA:
        raise ValueError(f"this jaxwright reads schema {SCHEMA} only. Upgrade jaxwright.")
    tables = {key: value for key, value in table.items() if isinstance(value, dict)}
    anywhere: dict[str, list[Field]] = {}
    for command in all_flags.COMMANDS:
        for name, field in _flags_of(command).items():
            if field.kw_only:
                anywhere.setdefault(name, []).append(field)
    shared = dict(_named({k: v for k, v in table.items() if k not in tables}, anywhere, ""))
    for name, value in shared.items():
        _check(max(anywhere[name], key=lambda field: _fits(field, value)), value)
    own: dict[str, dict[str, Any]] = {}
    for command, keys in tables.items():
        if command in ("tool", "jaxwright"):
            raise ValueError(f"in this file the keys belong at the top, and not under [{command}].")
        if command not in all_flags.COMMANDS:
            raise ValueError(
                f"unknown table [{command}].{_suggestion(command, all_flags.COMMANDS)}"
            )
        known = _flags_of(command)
        own[command] = {}
        for name, value in _named(keys, known, f" in [{command}]"):
            _check(known[name], value)
            own[command][name] = _value(known[name], value, folder)
    return shared, own


def _named(table: Mapping[str, Any], known: Iterable[str], where: str) -> Iterator[tuple[str, Any]]:
    seen = set()
    for key, value in table.items():
        if (name := key.replace("-", "_")) not in known:
            raise ValueError(f"unknown key {key!r}{where}.{_suggestion(name, known)}")
        if name in seen:
            raise ValueError(f"{name} is given twice{where}.")
        seen.add(name)
        yield name, value


def _suggestion(name: str, known: Iterable[str]) -> str:
    owners = [command for command in all_flags.COMMANDS if name in _flags_of(command)]
    if owners and known is not all_flags.COMMANDS:
        return f" It belongs in [{owners[0]}]."
    return f" Did you mean {nearest(name.lower(), known, 0)}?"


def _flags_of(command: str) -> dict[str, Field]:
    fields = dataclasses.fields(all_flags.COMMANDS[command])
    return {field.name: field for field in fields if field.metadata and field.name != "settings"}


def _is_shared(field: Field, value: object) -> bool:
    """One name can mean two things, as `wheels` does to `build` and to `smoke`."""
    return bool(field.kw_only) and _fits(field, value)


def _fits(field: Field, value: object) -> bool:
    flag = field.metadata[Flag]
    if isinstance(value, bool) or flag.kind == "switch":
        return isinstance(value, bool) and takes(field, bool)
    if isinstance(value, list) and not takes(field, Sequence):
        return False
    # As a number, Python 3.10 would be 3.1.
    kinds = (str, int, float) if takes(field, float) else (str, int)
    return all(
        type(one) in kinds and "\0" not in str(one) and one in (flag.choices or [one])
        for one in listed(value)
    )


def _check(field: Field, value: object) -> None:
    if _fits(field, value):
        return
    flag = field.metadata[Flag]
    wanted = " or ".join(map(repr, flag.choices or ())) or "text in quotes"
    wanted += ", or a list of such" * takes(field, Sequence)
    wanted = "true or false" if flag.kind == "switch" else wanted
    raise ValueError(f"{field.name} takes {wanted}, not {value!r}.")


def _value(field: Field, value: object, folder: Path) -> object:
    if isinstance(value, list):
        return [_value(field, one, folder) for one in value]
    if isinstance(value, bool):
        return value
    text = str(value)
    if not (text and takes(field, os.PathLike)) or _REMOTE.match(text) or folder == Path.cwd():
        return text
    beside = folder / expand_home(text)
    is_program = field.metadata[Flag].metavar in ("PATH", "VALUE", "ENV") and "/" not in text
    return text if is_program and not beside.exists() and shutil.which(text) else str(beside)
