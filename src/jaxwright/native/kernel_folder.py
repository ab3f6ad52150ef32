"""A kernel folder, read: its sources, their headers and its Python package."""

import fnmatch
import glob
import itertools
import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.host.files import expand_home
from jaxwright.native import includes
from jaxwright.native.kernel_settings import FILE_NAME, Settings
from jaxwright.native.option_files import OptionFiles
from jaxwright.wheel import names
from jaxwright.wheel.overlay import OverlayFile, files_in

CPU, CUDA = "cpu", "cuda"
MAX_ENTRIES = 100_000

_PLATFORMS = {".cc": CPU, ".cpp": CPU, ".cxx": CPU, ".cu": CUDA}
_MACRO = "XLA_FFI_DEFINE_HANDLER_SYMBOL"
# They mark another tool's folder, whose sources are not the user's.
_GENERATED = ("pyvenv.cfg", "CMakeCache.txt", "conda-meta")


@dataclass(frozen=True)
class Source:
    name: str
    platform: str
    files: Mapping[str, Path]  # Itself and its headers, by path from the folder.


@dataclass(frozen=True)
class KernelFolder:
    path: Path
    settings: Settings
    search: Mapping[str, Path]  # The include folders, by path from this one.
    sources: tuple[Source, ...]
    package: tuple[OverlayFile, ...]
    option_files: OptionFiles

    @classmethod
    def read(cls, path: Path, copts: Sequence[str] = ()) -> "KernelFolder":
        """`copts` are the options that Bazel gives to every compile."""
        if not path.is_dir():
            raise UsageError(f"There is no folder of kernels at {path}.")
        path = path.resolve()
        settings = Settings.read(path)
        search = {".": path, **dict(_include_folders(path, settings))}
        options = [*copts, *settings.cxx_options, *settings.nvcc_options]
        named = OptionFiles.read(options)
        defines = [*settings.defines, *(option.removeprefix("-D") for option in options)]
        scanner = includes.Scanner({**search, **named.search}, defines, named.included)
        always = {**named.files, **dict(_listed_headers(path, settings))}
        sources = tuple(
            Source(name, _PLATFORMS[Path(name).suffix], scanner.reach(name, path / name, always))
            for name in sorted(_source_names(path, settings))
        )
        folder = cls(path, settings, search, sources, tuple(_package(path, settings)), named)
        folder._check_has_handlers()
        return folder

    @property
    def platforms(self) -> set[str]:
        return {source.platform for source in self.sources}

    @property
    def package_folders(self) -> list[Path]:
        return [self.path / self.settings.package] if self.settings.package else []

    def options_for(self, source: Source) -> tuple[str, ...]:
        return self.settings.cxx_options if source.platform == CPU else self.settings.nvcc_options

    def _check_has_handlers(self) -> None:
        """Only the link can list them. This saves waiting for it when there is plainly none."""
        if not self.sources:
            raise UsageError(f"{self.path} has no handler: it has no .cc or .cu file.")
        for target, handlers in self.settings.targets.items():
            for platform in handlers.keys() - self.platforms:
                raise UsageError(
                    f"{self.path / FILE_NAME} gives {target} a {platform} handler, but the folder "
                    f"has no {'.cu' if platform == CUDA else '.cc'} file."
                )
        files = (file for source in self.sources for file in source.files.values())
        if not self.settings.targets and not any(
            _MACRO.encode() in includes.read_source(file) for file in files
        ):
            raise UsageError(f"{self.path} has no handler.", f"Define one with {_MACRO}.")


def _include_folders(path: Path, settings: Settings) -> Iterator[tuple[str, Path]]:
    for number, spelled in enumerate(settings.include):
        expanded = str(expand_home(spelled))
        if not os.path.isdir(path / expanded):  # noqa: PTH112
            raise UsageError(f"{path / FILE_NAME}: the include folder {spelled} does not exist.")
        # An absolute path gets a name of ours, so that it stays out of the library.
        name = f".absolute-{number}/include" if Path(expanded).is_absolute() else expanded
        yield posixpath.normpath(name), path / expanded


def _listed_headers(path: Path, settings: Settings) -> Iterator[tuple[str, Path]]:
    folders = dict(_include_folders(path, settings))
    for spelled in settings.headers:
        pattern = str(expand_home(spelled))
        matches = glob.iglob(pattern, root_dir=path, recursive=True)  # noqa: PTH207
        found = itertools.islice(
            (m for m in matches if (path / m).is_file()), includes.MAX_HEADERS + 1
        )
        found_names = [pattern] if os.path.isfile(path / pattern) else sorted(found)  # noqa: PTH113
        if not found_names:
            raise UsageError(f"{path / FILE_NAME}: no file matches {spelled}, under `headers`.")
        for name in map(posixpath.normpath, found_names):
            # One in an absolute include folder is found under our name for that folder.
            inside = [
                f"{ours}/{os.path.relpath(name, folder)}"
                for ours, folder in folders.items()
                if posixpath.isabs(name) and Path(name).is_relative_to(folder)
            ]
            yield from ((posixpath.normpath(known), path / name) for known in inside or [name])


def _source_names(root: Path, settings: Settings) -> Iterator[str]:
    patterns = [posixpath.normpath(pattern) for pattern in settings.exclude]
    waiting, seen, entries = [root], {root}, 0
    while waiting:
        for path in sorted(waiting.pop().iterdir()):
            name, entries = path.relative_to(root).as_posix(), entries + 1
            if entries > MAX_ENTRIES:
                raise UsageError(f"{root} holds more than {MAX_ENTRIES} files, the limit.")
            is_excluded = any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
            if is_excluded or path.name.startswith((".", "bazel-")):
                continue
            if path.is_dir():
                if path.resolve() not in seen and not any((path / m).exists() for m in _GENERATED):
                    seen.add(path.resolve())
                    waiting.append(path)
            elif path.suffix in _PLATFORMS:
                if not path.is_file():
                    raise UsageError(f"{path} is a broken link, or not a file.")
                yield name


def _package(root: Path, settings: Settings) -> Iterator[OverlayFile]:
    if settings.package is None:
        return
    folder = Path(os.path.normpath(root / settings.package))
    if not (folder / "__init__.py").is_file():
        raise UsageError(f"{root / FILE_NAME}: the package {folder} has no __init__.py.")
    if root.is_relative_to(folder):
        raise UsageError(f"{root / FILE_NAME}: the package must not hold the kernel folder itself.")
    names.check_package(folder.name)
    yield from files_in(folder, f"{folder.name}/")
