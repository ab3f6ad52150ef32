"""`kernels.toml`, the optional file in a kernel folder."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import field, fields
from pathlib import Path
from typing import Any

from jaxwright import cuda
from jaxwright.errors import UsageError, nearest
from jaxwright.frozen import frozen

FILE_NAME = "kernels.toml"
SCHEMA = 1
MAX_SIZE = 1 << 20

_PLATFORM_KEYS = ("cpu", "cuda")
_SWITCHES = ("cccl", "shared_ptx")
_IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*"
_READS_FILES = re.compile(r"-I|--?(include|isystem|iquote|idirafter|imacros|pre-include|system-)|@")
# Such objects need a further step before they are linked.
_LINKS_LATER = re.compile(
    r"-flto(=.*)?|-dlto|--dlink-time-opt|-dc|--device-c|(-rdc|--relocatable-device-code)(=true)?"
)


@frozen
class Settings:
    include: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    c_options: tuple[str, ...] = ()
    cxx_options: tuple[str, ...] = ()
    nvcc_options: tuple[str, ...] = ()
    nvidia_libraries: tuple[str, ...] = ()
    cuda_sources: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    conda_packages: tuple[str, ...] = ()
    cccl: bool = True
    shared_ptx: bool = False
    package: str | None = None
    package_data: tuple[str, ...] = ()
    #: The handler of each target, by "cpu" and "cuda".
    targets: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def options(self) -> tuple[str, ...]:
        return (*self.c_options, *self.cxx_options, *self.nvcc_options)

    @property
    def library_names(self) -> list[str]:
        """Those of `libraries` that are not paths, but are spelled as for -l."""
        return [name for name in self.libraries if not re.search(r"/|\.(a|o|so[.\d]*)$", name)]

    @classmethod
    def read(cls, folder: Path) -> "Settings":
        path = folder / FILE_NAME
        if not (path.exists() or path.is_symlink()):
            return cls()
        try:
            return cls._from_table(tomllib.loads(_text_of(path)))
        except (OSError, RecursionError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise UsageError(f"{path}: {reason}") from None

    @classmethod
    def _from_table(cls, table: dict[str, Any]) -> "Settings":
        if table.pop("schema", SCHEMA) != SCHEMA:
            raise ValueError(f"this jaxwright reads schema {SCHEMA} only. Upgrade jaxwright.")
        _refuse_unknown(table, [known.name for known in fields(cls)], "key")
        package, targets = table.pop("package", None), _targets(table.pop("targets", {}))
        if package is not None and not _is_line(package):
            raise ValueError('`package` must name a folder, such as "my_kernels".')
        values: dict[str, Any] = {
            key: _switch(key, value) if key in _SWITCHES else _strings(key, value)
            for key, value in table.items()
        }
        settings = cls(**values, package=package, targets=targets)

        _refuse_unknown(settings.nvidia_libraries, cuda.LIBRARIES, "NVIDIA library")
        for define in settings.defines:
            if not re.fullmatch(rf"{_IDENTIFIER}(\(.*?\))?(=.*)?", define) or define.endswith("\\"):
                raise ValueError(f"the define {define!r} is not like NAME or NAME=VALUE.")
        for option in settings.options:
            if _READS_FILES.match(option):
                raise ValueError(
                    f"the option {option} names a path, and a compile does not run in this folder. "
                    "List the folder under `include`."
                )
            if _LINKS_LATER.fullmatch(option):
                raise ValueError(
                    f"the option {option} is not supported: each source is compiled on its own. "
                    "Share inline and __device__ functions through a header."
                )
        return settings


def _text_of(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > MAX_SIZE:
        raise ValueError(f"it is not a file of at most {MAX_SIZE >> 20} MiB.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text. Save it as UTF-8.") from None


def _is_line(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[^\x00-\x1f]+", value))


def _switch(key: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"`{key}` must be true or false.")
    return value


def _strings(key: str, value: object) -> tuple[str, ...]:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(map(_is_line, items)):
        raise ValueError(f"`{key}` must be a list of one-line strings, none of them empty.")
    return tuple(map(str.lower, items) if key == "nvidia_libraries" else items)


def _targets(table: object) -> dict[str, dict[str, str]]:
    example = 'such as [targets.my_op] with cpu = "MyOpCpu" and cuda = "MyOpCuda".'
    if not isinstance(table, dict):
        raise ValueError(f"`targets` must hold a table for each target, {example}")
    for name, handlers in table.items():
        if not re.fullmatch(r"[\w$.:-]+", name, re.ASCII):
            raise ValueError(f"the target name {name!r} may hold only letters, digits and _$.:-")
        if not isinstance(handlers, dict) or not handlers:
            raise ValueError(f"the target {name} must name its handlers, {example}")
        # A key that is typed after a table's header belongs to that table.
        if misplaced := handlers.keys() & {known.name for known in fields(Settings)}:
            raise ValueError(f"`{min(misplaced)}` must come before the first [targets] header.")
        _refuse_unknown(handlers, _PLATFORM_KEYS, f"key in the target {name}:")
        for symbol in handlers.values():
            if not (isinstance(symbol, str) and re.fullmatch(_IDENTIFIER, symbol)):
                raise ValueError(f"{symbol!r}, in the target {name}, is not a handler's name.")
    return table


def _refuse_unknown(given: Iterable[str], known: Iterable[str], what: str) -> None:
    known = list(known)
    for name in given:
        if name not in known:
            guess = nearest(name.lower(), known)
            hint = f"Did you mean {guess}?" if guess else f"There are: {', '.join(known)}."
            raise ValueError(f"unknown {what} {name!r}. {hint}")
