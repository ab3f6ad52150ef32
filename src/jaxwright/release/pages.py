"""What people and pip read of a release: checksums, a package index and a summary."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from packaging.utils import canonicalize_name

from jaxwright.checks.report import Report
from jaxwright.host.files import HashedFile, readable_size
from jaxwright.pipeline.built import BuiltWheel
from jaxwright.release.index.pages import front_page, link, page
from jaxwright.release.index.recipes import Recipe
from jaxwright.wheel.info import WheelInfo


def checksums(files: Iterable[HashedFile]) -> str:
    return "".join(f"{file.sha256}  {file.path.name}\n" for file in files)


def index(wheels: Iterable[HashedFile]) -> dict[str, str]:
    """The pages of a simple repository (PEP 503), by their path from the wheels' folder."""
    links = defaultdict(list)
    for file in wheels:
        wheel, name = WheelInfo.of(file.path), file.path.name
        links[canonicalize_name(wheel.name)].append(
            link("../../", name, file.sha256, wheel.requires_python)
        )
    pages = {f"simple/{name}/index.html": page(name, found) for name, found in links.items()}
    return {"simple/index.html": front_page(links), **pages}


def summary(
    wheels: Sequence[BuiltWheel], report: Report, notes: Iterable[str], recipes: Iterable[Recipe]
) -> str:
    found = [WheelInfo.of(wheel.output.path) for wheel in wheels]
    lines = [f"# Release {escape(str(found[0].version))}", "", f"Checks: {report.totals()}.", ""]
    lines += [f"{escape(note)}\n" for note in dict.fromkeys(notes)]
    nightlies = {
        (w.provenance.base.version, b.origin.commit)
        for b, w in zip(wheels, found, strict=True)
        if w.provenance and b.origin.commit
    }
    lines += [f"The nightly {escape(v)} is from JAX's commit {c}.\n" for v, c in sorted(nightlies)]
    patches = (patch for w in found if w.provenance for patch in w.provenance.patches)
    lines += [f"Patch: {escape(p.name)}, SHA-256 {p.sha256}\n" for p in dict.fromkeys(patches)]
    rows = [("wheel", "size", "base", "compiled here", "overlay files")]
    for built, wheel in zip(wheels, found, strict=True):
        record, path = wheel.provenance, built.output.path
        libraries, overlay = (record.compiled, record.overlay) if record else ([], [])
        kernels = "; ".join(f"{lib.platform}: {' '.join(lib.targets)}" for lib in libraries)
        base = " ".join([built.origin.name, *([record.base.version] if record else [])])
        compiled = "everything" if built.origin.name == "source" else kernels or "nothing"
        size = readable_size(path.stat().st_size)
        rows.append((path.name, size, base, compiled, str(len(overlay))))
    lines += _table(rows)
    for recipe in recipes:
        lines += ["", f"{recipe.purpose}:", "", f"```{recipe.language}", recipe.text, "```"]

    # A reason often covers a whole group, such as every check that needs a GPU.
    others = defaultdict(list)
    for result in (result for result in report.checks if result.status != "pass"):
        others[result.status, result.detail].append(result.id)
    if others:
        listed = [(status, ", ".join(ids), detail) for (status, detail), ids in others.items()]
        lines += ["", "## Warnings and skips", "", *_table([("status", "checks", "why"), *listed])]
    return "\n".join(lines) + "\n"


def escape(text: str) -> str:
    """For Markdown, in a table too."""
    return re.sub(r"[\\`*_\[\]<>|&~#!$]", r"\\\g<0>", " ".join(text.split()))


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    for number, row in enumerate(rows):
        yield f"| {' | '.join(map(escape, row))} |"
        if number == 0:
            yield "|---" * len(row) + "|"
