"""What a build says: what it would make or has made, and how to install that."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jaxwright.cuda import EXTRA
from jaxwright.host.abi import Python
from jaxwright.host.console import table
from jaxwright.host.files import readable_size
from jaxwright.pipeline.built import Built, MatchingJax
from jaxwright.pipeline.manifest import Entry
from jaxwright.pipeline.plan import NO_BASE, SOURCE
from jaxwright.pipeline.publish import Published
from jaxwright.wheel.archive import read_wheel
from jaxwright.wheel.distributions import Distribution, Kind
from jaxwright.wheel.names import module_of
from jaxwright.wheel.provenance import CompiledLibrary


def plan_table(python: Python, folder: Path, rows: Iterable[Sequence[str]]) -> list[str]:
    """For a dry run. Each row has a wheel, its version, base, compiled code and overlay files."""
    heading = ("wheel", "version", "base", "compiled here", "overlay")
    return [f"Plan, for Python {python}, into {folder}:", *table([heading, *rows])]


def contents(built: Built, published: Published) -> Iterator[str]:
    if any(entry.origin.name != NO_BASE for entry in published.built):
        yield from _of_the_set(published)
        return
    details = {wheel.output.path.name: wheel.details for wheel in built.wheels.values()}
    for entry in published.built:
        yield f"Wrote {published.folder / entry.file} ({readable_size(entry.size)})."
        yield from (f"  {line}" for line in details[entry.file])


def _of_the_set(published: Published) -> Iterator[str]:
    entries = [*published.built, *published.kept]
    yield f"Wheels in {published.folder}:"
    rows = [("wheel", "size", "base", "compiled here", "")]
    for entry in entries:
        state = (
            "new" if entry in published.changed else "kept" if entry in published.kept else "same"
        )
        name = f"{module_of(entry.name)}-{entry.version}"
        rows.append((name, readable_size(entry.size), *_base_and_compiled(entry), state))
    yield from table(rows)
    for entry in entries:
        yield from (f"  {detail}" for detail in _details(entry))
    bases = ((e.contents.base.version, e.origin.commit) for e in entries if e.contents)
    for version, commit in (base for base in dict.fromkeys(bases) if base[1]):
        yield f"  The nightly {version} is from JAX's commit {commit}."
    for entry in published.symbols:
        yield f"  Symbols: {entry.file} ({readable_size(entry.size)})"


def how_to_install(
    published: Published, jax: MatchingJax, left_out: Sequence[str] = ()
) -> Iterator[str]:
    entries = [*published.built, *published.kept]
    if len({entry.name for entry in entries}) < len(entries):
        yield "Install the one for your Python and CUDA beside JAX, with pip install."
        return
    yield from _first_install(published.folder, entries, jax, left_out)
    if published.changed:
        # Without --no-deps, pip would swap our PJRT wheel for the index's.
        again = _arguments(published.folder, published.changed, with_cuda=False)
        yield "Reinstall what changed:"
        yield "  " + shlex.join(["pip", "install", "--force-reinstall", "--no-deps", *again])
    else:
        yield "No wheel changed, so there is nothing to reinstall."


def describe_library(library: CompiledLibrary) -> str:
    gpus = f", for {' '.join(library.architectures)}" if library.architectures else ""
    debug = ", with debug symbols" if library.debug_symbols else ""
    return f"{library.platform.upper()} kernels{gpus}{debug}: {', '.join(library.targets)}."


def _base_and_compiled(entry: Entry) -> tuple[str, str]:
    if entry.origin.name == NO_BASE:
        return NO_BASE, "-"
    if entry.contents is None or entry.origin.name == SOURCE:
        return f"{entry.origin.name} {entry.version.base_version}", "everything"
    kernels = ", ".join(f"{lib.platform.upper()} kernels" for lib in entry.contents.compiled)
    return f"{entry.origin.name} {entry.contents.base.version}", kernels or "nothing"


def _details(entry: Entry) -> Iterator[str]:
    if entry.contents is None:
        return
    if entry.origin.is_stale:
        yield f"{entry.contents.base.name} is STALE: {entry.origin.reason}."
    yield from map(describe_library, entry.contents.compiled)
    count, patches = len(entry.contents.overlay), entry.contents.patches
    if patches:
        count += len(entry.contents.removed)
        names, files = ", ".join(patch.name for patch in patches), f"file{'s' * (count > 1)}"
        changed = f": {count} {files} changed" if count else ""
        yield f"{entry.contents.base.name} has {names}{changed}."
    elif count:
        yield f"{entry.contents.base.name} has {count} overlay file{'s' * (count > 1)}."


def _first_install(
    folder: Path, entries: Sequence[Entry], jax: MatchingJax, left_out: Sequence[str]
) -> Iterator[str]:
    of_jax = [entry for entry in entries if entry.origin.name != NO_BASE]
    files = list(_arguments(folder, entries, with_cuda=True))
    if not of_jax:
        yield from ("Install it beside JAX:", f"  {shlex.join(['pip', 'install', *files])}")
        return
    version = of_jax[0].version
    requirement = str(jax.nightly or f"jax=={version.base_version}")
    has_jax = any(entry.name == "jax" for entry in entries)
    words = [requirement] if jax.is_published and not has_jax else []
    words += files
    if not (jax.is_published or has_jax):
        yield (
            f"This set will not resolve: no published jax accepts jaxlib {version.public}. Build "
            "a checkout's own by adding jax to --wheels, or force a published one with "
            "pip install --no-deps."
        )

    projects = [Distribution.named(entry.name) for entry in entries]
    cuda = [project for project in projects if project and project.cuda_major]
    if len(cuda) == 1 and version.public != version.base_version:
        yield (
            f"This set will not resolve: {cuda[0].name} {version.public} needs the other CUDA "
            "wheel of that version, and none is published. Build both."
        )
    elif len(cuda) == 1 and cuda[0].kind is Kind.PJRT:
        kernels = Distribution(Kind.KERNELS, cuda[0].cuda_major)
        words.append(f"{kernels.name}[with-cuda]=={version.public}")
    elif not cuda:
        official = filter(None, map(Distribution.named, left_out))
        words += [
            f"{p.name}[with-cuda]=={version.public}" for p in official if p.kind is Kind.KERNELS
        ]
    yield "First install:"
    yield "  " + shlex.join(["pip", "install", *words])


def _arguments(folder: Path, entries: Iterable[Entry], *, with_cuda: bool) -> Iterator[str]:
    here = Path.cwd()
    if folder.is_relative_to(here) and not str(folder.relative_to(here)).startswith("-"):
        folder = folder.relative_to(here)
    for entry in entries:
        project = Distribution.named(entry.name)
        is_kernels = project.kind is Kind.KERNELS if project else _has_cuda_extra(folder, entry)
        brings_cuda = with_cuda and is_kernels
        yield f"{folder / entry.file}{'[with-cuda]' if brings_cuda else ''}"


def _has_cuda_extra(folder: Path, entry: Entry) -> bool:
    core = read_wheel(folder / entry.file, only_info=True).required_info("METADATA")
    return f"Provides-Extra: {EXTRA}" in core.text() and entry.origin.name == NO_BASE
