"""The end of a build: what was made, from what, and how to install it."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from packaging.utils import parse_wheel_filename

from jaxwright.output.manifest import Entry
from jaxwright.output.publish import Published
from jaxwright.wheel.kinds import Kind, Project


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def lines(published: Published, accepted_by_jax: bool) -> Iterator[str]:
    yield f"Wheels in {published.folder}:"
    rows = [("wheel", "size", "base (reused)", "compiled here", "")]
    for entry in (*published.built, *published.kept):
        state = "from an earlier build" if entry in published.kept else "unchanged"
        rows.append(
            (
                entry.file,
                f"{entry.size / 1e6:.1f} MB",
                f"{entry.origin} {entry.contents.base.version}",
                _compiled(entry),
                "new" if entry in published.changed else state,
            )
        )
    yield from table(rows)

    whole_set = [*published.built, *published.kept]
    version = parse_wheel_filename(whole_set[0].file)[1]
    jax = f"jax=={version.base_version}"
    yield ""
    if not accepted_by_jax:
        yield (
            f"This set will not resolve: no published jax accepts jaxlib {version.public}. Add a "
            f"jax wheel of that version, or force one: pip install --no-deps {jax} opt_einsum"
        )
    yield "First install:"
    first = _arguments(published.folder, whole_set, with_cuda=True)
    yield "  " + shlex.join(["pip", "install", *([jax] if accepted_by_jax else []), *first])
    if published.changed:
        # Without --no-deps, pip would swap our PJRT wheel for the index's.
        again = _arguments(published.folder, published.changed, with_cuda=False)
        yield "Reinstall what changed:"
        yield "  " + shlex.join(["pip", "install", "--force-reinstall", "--no-deps", *again])
    else:
        yield "No wheel changed, so there is nothing to reinstall."


def _compiled(entry: Entry) -> str:
    parts = [
        f"{'CPU' if library.platform == 'cpu' else library.platform} kernel"
        + (f" ({' '.join(library.architectures)})" if library.architectures else "")
        + (", with debug symbols" if library.debug_symbols else "")
        for library in entry.contents.compiled
    ]
    overlaid = len(entry.contents.overlay)
    overlay = f"; {overlaid} overlay file{'s' * (overlaid > 1)}" if overlaid else ""
    return (", ".join(parts) or "nothing") + overlay


def _arguments(folder: Path, entries: Iterable[Entry], *, with_cuda: bool) -> Iterator[str]:
    here = Path.cwd()
    if folder.is_relative_to(here) and not str(folder.relative_to(here)).startswith("-"):
        folder = folder.relative_to(here)
    for entry in entries:
        project = Project.named(entry.contents.base.name)
        brings_cuda = with_cuda and project and project.kind is Kind.KERNELS
        yield f"{folder / entry.file}{'[with-cuda]' if brings_cuda else ''}"
