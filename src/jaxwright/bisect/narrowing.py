"""Narrows the step between two releases to a commit or a day, and compiles nothing."""

from dataclasses import replace

from packaging.utils import parse_wheel_filename

from jaxwright.bisect import releases
from jaxwright.bisect.builds import Build
from jaxwright.bisect.culprit import dependencies_in, differences
from jaxwright.bisect.history import History
from jaxwright.bisect.judge import Judge
from jaxwright.bisect.search import Boundary, boundary_in
from jaxwright.downloads.nightlies import Index
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.wheel.versions import commit_in


@frozen
class Narrowed:
    text: str
    commit: str | None = None


def to_a_commit(judge: Judge, history: History, good: Build, bad: Build) -> Narrowed:
    """Between two releases, JAX's Python still runs on the earlier jaxlib."""
    older, newer = (history.commit_of(b.release.version, _commit_of(judge, b)) for b in (good, bad))
    if not (older and newer and history.is_whole(older, newer)):
        return Narrowed(
            f"The checkout lacks the history from {good} to {bad}. Fetch all of it, with its tags, "
            "to find the commit."
        )
    newer_dependencies = differences(judge.trials.installed(bad), judge.trials.installed(good))
    base = good.swapping(dependencies_in(newer_dependencies))
    commits = [replace(base, commit=commit) for commit in history.between(older, newer)]
    judge.trials.context.console.progress(f"Searching {len(commits)} commits")
    found = _boundary(judge, good, commits, bad)
    if found and found.hidden:
        last = found.bad.commit or newer
        return Narrowed(
            f"The first bad commit is in {(found.good.commit or older)[:12]}..{last[:12]}. "
            "Skipped commits hide which one it is."
        )
    if not (found and found.bad.commit):
        return Narrowed(f"No commit was shown to be bad on jaxlib {good.release.jaxlib}.")
    commit = found.bad.commit
    return Narrowed(f"The first bad commit is {commit[:12]}: {history.subject_of(commit)}", commit)


def to_a_day(judge: Judge, good: Build, bad: Build, python: Python) -> Narrowed | None:
    context, cuda_major = judge.trials.context, judge.trials.request.cuda_major
    needed, days = ["jax", *releases.native_packages(cuda_major)], []
    for day, files in Index.read(context, [cuda_major]).days.items():
        wheels = {
            str(parse_wheel_filename(f.name)[0]): f for f in files if releases.fits(f, python)
        }
        if good.release.version < day < bad.release.version and wheels.keys() >= set(needed):
            days.append(replace(bad, nightly=tuple(wheels[name] for name in needed)))
    if not days:
        return None
    context.console.progress(f"Searching {len(days)} nightlies")
    if not (found := _boundary(judge, good, days, bad)):
        return None
    text = f"Among the nightlies, {found.good} is the last good build and {found.bad} the first bad"
    if found.hidden:
        return Narrowed(f"{text} one that was seen. The days between them were skipped.")
    older, newer = _commit_of(judge, found.good), _commit_of(judge, found.bad)
    commits = (
        f" The change is in JAX's commits {older[:12]}..{newer[:12]}." if older and newer else ""
    )
    return Narrowed(f"{text} one.{commits}", newer if found.bad.nightly else None)


def _boundary(judge: Judge, good: Build, between: list[Build], bad: Build) -> Boundary | None:
    found = boundary_in(judge, [bad, *reversed(between), good]) if between else None
    return found if found and found.is_confirmed else None


def _commit_of(judge: Judge, build: Build) -> str | None:
    site = judge.trials.environment(build).site_packages
    return commit_in((site / "jax/version.py").read_text(encoding="utf-8"))
