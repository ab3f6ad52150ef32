"""A kernel folder, read: its sources, their headers and its Python package."""

import fnmatch
import glob
import itertools
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.files import expand_home
from jaxwright.kernels import git, includes, source_text
from jaxwright.kernels.option_files import OptionFiles
from jaxwright.kernels.settings import FILE_NAME, Settings
from jaxwright.wheel import ffi, names
from jaxwright.wheel.overlay import OverlayFile, files_in

CPU, CUDA = "cpu", "cuda"
MAX_ENTRIES = 100_000

#: C is for whichever libraries the folder's other sources make.
ANY = "any"
_PLATFORMS = {".c": ANY, ".cc": CPU, ".cpp": CPU, ".cxx": CPU, ".cu": CUDA}
_NOT_COMPILED = (".hip", ".sycl", ".pyx", ".f", ".f90", ".F90", ".rs", ".s", ".S", ".C", ".c++")
_MACRO = "XLA_FFI_DEFINE_HANDLER_SYMBOL"
# They mark another tool's folder, whose sources are not the user's.
_GENERATED = ("pyvenv.cfg", "CMakeCache.txt", "conda-meta")
_NOT_SHIPPED = re.compile(
    r"(.*/)?(\.[^/]*(/.*)?|CMakeLists\.txt|CMakeCache\.txt|CMakeFiles/.*|Makefile|BUILD(\.bazel)?"
    r"|meson\.build|kernels\.toml|compile_commands\.json|core(\.\d+)?|nohup\.out|a\.out)"
    r"|.*\.(c|cc|cpp|cxx|cu|hip|h|hh|hpp|hxx|cuh|inc|inl|o|a|d|log|tmp|whl)"
)
PROJECT_FORM = (
    "A Python extension module needs a build of its own. Give the folder a pyproject.toml with "
    "a backend such as scikit-build-core, and run `kernels` with no --name."
)


@frozen
class Source:
    name: str
    platform: str
    files: Mapping[str, Path]  # Itself and its headers, by path from the folder.

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix


@frozen
class KernelFolder:
    path: Path
    settings: Settings
    search: Mapping[str, Path]  # The include folders, by path from this one.
    sources: tuple[Source, ...]
    package: tuple[OverlayFile, ...]
    package_folders: tuple[Path, ...]
    option_files: OptionFiles
    library_files: tuple[Path, ...]  # Those of `libraries` that are given by path.
    ffi_copies: frozenset[Path]  # Of XLA's headers, for which the pinned ones stand in.
    warnings: tuple[str, ...]

    @classmethod
    def read(cls, path: Path, copts: Sequence[str] = (), distribution: str = "") -> "KernelFolder":
        """`copts` are Bazel's for every compile. `distribution` names a default package."""
        if not path.is_dir():
            raise UsageError(f"There is no folder of kernels at {path}.")
        path = path.resolve()
        settings = Settings.read(path)
        search = {".": path, **dict(_include_folders(path, settings))}
        options = [*copts, *settings.options]
        named = OptionFiles.read(options)
        defines = [*settings.defines, *(option.removeprefix("-D") for option in options)]
        scanner = includes.Scanner({**search, **named.search}, defines, named.included)
        always = {**named.files, **dict(_listed_headers(path, settings))}
        found, warnings = _source_names(path, settings)
        reached = {name: scanner.reach(name, path / name, always) for name in found}
        included = {other for name in reached for other in reached[name] if other != name}
        sources = tuple(
            Source(name, _platform_of(name, path, settings, scanner), files)
            for name, files in reached.items()
            if not (name.endswith(".c") and name in included)
        )
        files = {name: file for source in sources for name, file in source.files.items()}
        copies = {name: file for name, file in files.items() if ffi.is_copy_of_header(file)}
        for name in filter(posixpath.isabs, copies):
            raise UsageError(
                f"{name} is included by its absolute path, so jaxlib's cannot stand in for it.",
                'Include "xla/ffi/api/ffi.h". --min_jaxlib chooses its release.',
            )
        package = package_folder(path, distribution)
        shipped, left_out = _package(path, package, settings) if package else ([], [])
        folder = cls(
            path=path,
            settings=settings,
            search=search,
            sources=sources,
            package=tuple(shipped),
            package_folders=(package,) if package else (),
            option_files=named,
            library_files=tuple(_library_files(path, settings)),
            ffi_copies=frozenset(copies.values()),
            warnings=(*warnings, *left_out, *_left_unused(path, sources, copies.values())),
        )
        folder._check_has_handlers()
        return folder

    @property
    def platforms(self) -> set[str]:
        found = {source.platform for source in self.sources}
        # A handler in C has no macro to be found by, so kernels.toml names it.
        is_named = ANY in found and any(CPU in named for named in self.settings.targets.values())
        return found - {ANY} | ({CPU} if is_named else set())

    @property
    def compiled_files(self) -> set[Path]:
        """All that a compile or a link reads."""
        return {*self.library_files, *(p for source in self.sources for p in source.files.values())}

    def sources_for(self, platforms: Iterable[str]) -> list[Source]:
        wanted = self.platforms.intersection(platforms)
        return [source for source in self.sources if wanted and source.platform in (ANY, *wanted)]

    def describe(self, platforms: Iterable[str]) -> str:
        """For a dry run."""
        return (
            f"  Kernels from {self.path}: {', '.join(s.name for s in self.sources_for(platforms))}"
        )

    def options_for(self, source: Source) -> tuple[str, ...]:
        special = {".c": self.settings.c_options, ".cu": self.settings.nvcc_options}
        return special.get(source.suffix, self.settings.cxx_options)

    def _check_has_handlers(self) -> None:
        """Only the link can list them. This saves waiting for it when there is plainly none."""
        if not self.platforms:
            why = "\n".join(self.warnings) or None
            raise UsageError(f"{self.path} has no handler: it has no .cc or .cu file.", why)
        for target, handlers in self.settings.targets.items():
            for platform in handlers.keys() - self.platforms:
                raise UsageError(
                    f"{self.path / FILE_NAME} gives {target} a {platform} handler, but the folder "
                    f"has no {'.cu' if platform == CUDA else '.cc'} file."
                )
        files = (file for source in self.sources for file in source.files.values())
        if not self.settings.targets and not any(
            _MACRO.encode() in includes.read_source(file)
            for file in files
            if file not in self.ffi_copies
        ):
            hint = "\n".join([*self.warnings, f"Define one with {_MACRO}."])
            raise UsageError(f"{self.path} has no handler.", hint)


def package_folder(root: Path, distribution: str = "") -> Path | None:
    """Return the Python package that kernels.toml names, or else the distribution's namesake."""
    if (named := Settings.read(root).package) is None:
        places = (root / parent / names.module_of(distribution) for parent in (".", "src"))
        return next((p for p in places if distribution and (p / "__init__.py").is_file()), None)
    folder = Path(os.path.normpath(root / named))
    if not (folder / "__init__.py").is_file():
        raise UsageError(f"{root / FILE_NAME}: the package {folder} has no __init__.py.")
    if root.is_relative_to(folder):
        raise UsageError(f"{root / FILE_NAME}: the package must not hold the kernel folder itself.")
    return folder


def _platform_of(name: str, root: Path, settings: Settings, scanner: includes.Scanner) -> str:
    """Host code is CUDA's if it cannot be compiled without CUDA's headers, or takes a stream."""
    if (platform := _PLATFORMS[Path(name).suffix]) == CUDA or _matching(
        name, settings.cuda_sources
    ):
        return CUDA
    texts = scanner.always_read(name, root / name)
    takes_stream = b"PlatformStream<" in (own := next(texts))
    return CUDA if takes_stream or any(map(source_text.includes_cuda, (own, *texts))) else platform


def _left_unused(root: Path, sources: Iterable[Source], copies: Iterable[Path]) -> Iterator[str]:
    for path in (root / source.name for source in sources):
        text = includes.read_source(path)
        if source_text.defines_python_module(text):
            yield f"The Python module in {path} is not built. {PROJECT_FORM}"
        if handlers := source_text.unexported_handlers(text):
            yield (
                f"{path} defines {', '.join(handlers)} with XLA_FFI_DEFINE_HANDLER, which makes no "
                f"target. Use {_MACRO}."
            )
    for folder in sorted({os.path.normpath(path.parent) for path in copies}):
        yield f"The FFI headers in {folder} are not used, but jaxlib's: see --min_jaxlib."


def _library_files(root: Path, settings: Settings) -> Iterator[Path]:
    for spelled in settings.libraries:
        if spelled not in settings.library_names:
            if not os.path.isfile(path := root / expand_home(spelled)):  # noqa: PTH113
                raise UsageError(f"{root / FILE_NAME}: the library {spelled} does not exist.")
            yield path


def _matching(name: str, patterns: Iterable[str]) -> list[str]:
    """Return those that match the file, or a folder that holds it."""
    spellings = [(pattern, posixpath.normpath(pattern)) for pattern in patterns]
    return [
        p for p, plain in spellings if any(fnmatch.fnmatchcase(name, plain + e) for e in ("", "/*"))
    ]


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


def _source_names(root: Path, settings: Settings) -> tuple[list[str], list[str]]:
    """Return them, and a warning for whatever in the folder or its settings is to no effect."""
    unmatched = {"exclude": [*settings.exclude], "cuda_sources": [*settings.cuda_sources]}
    waiting, seen, entries, found, foreign = [root], {root}, 0, [], []
    while waiting:
        for path in sorted(waiting.pop().iterdir()):
            name, entries = path.relative_to(root).as_posix(), entries + 1
            if entries > MAX_ENTRIES:
                raise UsageError(f"{root} holds more than {MAX_ENTRIES} files, the limit.")
            for patterns in unmatched.values():
                patterns[:] = [pattern for pattern in patterns if not _matching(name, [pattern])]
            if _matching(name, settings.exclude) or path.name.startswith((".", "bazel-")):
                continue
            if path.is_dir():
                if path.resolve() not in seen and not any((path / m).exists() for m in _GENERATED):
                    seen.add(path.resolve())
                    waiting.append(path)
            elif path.suffix in _PLATFORMS:
                if not path.is_file():
                    raise UsageError(f"{path} is a broken link, or not a file.")
                found.append(name)
            elif path.suffix in _NOT_COMPILED:
                foreign.append(name)
    warnings = [
        f"{root / FILE_NAME}: nothing matches {pattern}, under `{key}`."
        for key, patterns in unmatched.items()
        for pattern in patterns
    ]
    if foreign:
        more = f" and {len(foreign) - 5} more" if foreign[5:] else ""
        warnings.append(
            f"Only C, C++ and CUDA are compiled, and not {', '.join(foreign[:5])}{more} in {root}."
        )
    return sorted(found), warnings


def _package(root: Path, folder: Path, settings: Settings) -> tuple[list[OverlayFile], list[str]]:
    """Return the files to ship, and a warning if Git ignores code that the package may need."""
    names.check_package(folder.name)
    files = {
        name: file
        for file in files_in(folder, f"{folder.name}/")
        for name in [file.installed_path.partition("/")[2]]
        if not _NOT_SHIPPED.fullmatch(name) or _matching(name, settings.package_data)
    }
    # A pattern could match a secret by accident, so only a file's own name overrules Git.
    ignored = git.ignored(
        root, (f.source for n, f in files.items() if n not in settings.package_data)
    )
    code = [
        n for n, f in files.items() if f.source in ignored and re.search(r"\.(py|so[.\d]*)$", n)
    ]
    warning = (
        f"Git ignores {', '.join(code)} in {folder}, so the wheel does not get it. To ship a file "
        f"that Git ignores, give its name under `package_data` in {FILE_NAME}."
    )
    return [file for file in files.values() if file.source not in ignored], [warning] * bool(code)
