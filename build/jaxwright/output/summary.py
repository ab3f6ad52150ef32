"""The end of a build: what was made, from what, and how to install it."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from packaging.utils import parse_wheel_filename

from jaxwright.files import readable_size
from jaxwright.output.manifest import NO_BASE, Entry
from jaxwright.output.publish import Published
from jaxwright.wheel.kinds import Kind, Project
from jaxwright.wheel.provenance import CompiledLibrary


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def contents(published: Published) -> Iterator[str]:
    entries = [*published.built, *published.kept]
    yield f"Wheels in {published.folder}:"
    rows = [("wheel", "size", "base", "compiled here", "")]
    for entry in entries:
        state = "kept" if entry in published.kept else "same"
        rows.append(
            (
                "-".join(entry.file.split("-")[:2]),
                readable_size(entry.size),
                _base(entry),
                _compiled_here(entry),
                "new" if entry in published.changed else state,
            )
        )
    yield from table(rows)
    for entry in entries:
        yield from (f"  {detail}" for detail in _details(entry))
    for entry in published.symbols:
        yield f"  Symbols: {entry.file} ({readable_size(entry.size)})"


def how_to_install(published: Published, accepted_by_jax: bool) -> Iterator[str]:
    entries = [*published.built, *published.kept]
    yield from _first_install(published.folder, entries, accepted_by_jax)
    if published.changed:
        # Without --no-deps, pip would swap our PJRT wheel for the index's.
        again = _arguments(published.folder, published.changed, with_cuda=False)
        yield "Reinstall what changed:"
        yield "  " + shlex.join(["pip", "install", "--force-reinstall", "--no-deps", *again])
    else:
        yield "No wheel changed, so there is nothing to reinstall."


def describe(library: CompiledLibrary) -> str:
    gpus = f", for {' '.join(library.architectures)}" if library.architectures else ""
    debug = ", with debug symbols" if library.debug_symbols else ""
    return f"{library.platform.upper()} kernels{gpus}{debug}: {', '.join(library.targets)}."


def install_command(folder: Path, entries: Iterable[Entry]) -> str:
    return shlex.join(["pip", "install", *_arguments(folder, entries, with_cuda=True)])


def _base(entry: Entry) -> str:
    if entry.origin == NO_BASE:
        return NO_BASE
    if entry.contents and entry.origin != "source":
        return f"{entry.origin} {entry.contents.base.version}"
    return f"{entry.origin} {parse_wheel_filename(entry.file)[1].base_version}"


def _project(entry: Entry) -> Project | None:
    return Project.named(entry.file.partition("-")[0])


def _compiled_here(entry: Entry) -> str:
    if entry.origin == NO_BASE:
        return "-"
    if entry.contents is None or entry.origin == "source":
        return "everything"
    return (
        ", ".join(f"{lib.platform.upper()} kernels" for lib in entry.contents.compiled) or "nothing"
    )


def _details(entry: Entry) -> Iterator[str]:
    if entry.contents is None:
        return
    if entry.reason.startswith("STALE"):
        yield f"{entry.contents.base.name} is {entry.reason}."
    yield from map(describe, entry.contents.compiled)
    if count := len(entry.contents.overlay):
        yield f"{entry.contents.base.name} has {count} overlay file{'s' * (count > 1)}."


def _first_install(folder: Path, entries: Sequence[Entry], accepted_by_jax: bool) -> Iterator[str]:
    of_jax = [entry for entry in entries if entry.origin != NO_BASE]
    if not of_jax:
        yield from ("Install it beside JAX:", f"  {install_command(folder, entries)}")
        return
    version = parse_wheel_filename(of_jax[0].file)[1]
    jax = f"jax=={version.base_version}"
    has_jax = any(entry.file.startswith("jax-") for entry in entries)
    words = [jax] if accepted_by_jax and not has_jax else []
    words += _arguments(folder, entries, with_cuda=True)
    if not (accepted_by_jax or has_jax):
        yield (
            f"This set will not resolve: no published jax accepts jaxlib {version.public}. Build "
            "a checkout's own by adding jax to --wheels, or force a published one with "
            "pip install --no-deps."
        )

    projects = [_project(entry) for entry in entries]
    cuda = [project for project in projects if project and project.cuda_major]
    if len(cuda) == 1 and version.public != version.base_version:
        yield (
            f"This set will not resolve: {cuda[0].name} {version.public} needs the other CUDA "
            "wheel of that version, and none is published. Build both."
        )
    elif len(cuda) == 1 and cuda[0].kind is Kind.PJRT:
        kernels = Project(Kind.KERNELS, cuda[0].cuda_major)
        words.append(f"{kernels.name}[with-cuda]=={version.public}")
    yield "First install:"
    yield "  " + shlex.join(["pip", "install", *words])


def _arguments(folder: Path, entries: Iterable[Entry], *, with_cuda: bool) -> Iterator[str]:
    here = Path.cwd()
    if folder.is_relative_to(here) and not str(folder.relative_to(here)).startswith("-"):
        folder = folder.relative_to(here)
    for entry in entries:
        project = _project(entry)
        brings_cuda = with_cuda and project and project.kind is Kind.KERNELS
        yield f"{folder / entry.file}{'[with-cuda]' if brings_cuda else ''}"
