"""Says whether jax, jaxlib or a dependency is at fault, by swapping them one at a time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import metadata

from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxwright.bisect import releases, requirement
from jaxwright.bisect.builds import Build, is_native
from jaxwright.bisect.judge import FailureJudge, Judge
from jaxwright.bisect.outcome import Verdict
from jaxwright.bisect.search import boundary_in, smallest
from jaxwright.downloads import index
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python


@frozen
class Culprit:
    component: str | None
    evidence: str
    requirement: str | None = None  # For a dependency.

    @property
    def is_dependency(self) -> bool:
        return self.component not in (None, "jax", "jaxlib")


def between(judge: Judge, good: Build, bad: Build, python: Python) -> Culprit:
    """Compare two neighbouring releases."""
    of_good, of_bad = judge.trials.installed(good), judge.trials.installed(bad)
    changed = dependencies_in(differences(of_good, of_bad))
    if changed and judge.holds(bad.swapping(changed)):
        names = smallest([*changed], lambda some: judge.holds(bad.swapping(_only(changed, some))))
        cured = bad.swapping(_only(changed, names))
        return _dependency(judge, names, cured, bad, python)
    if good.release.jaxlib == bad.release.jaxlib:
        return Culprit("jax", f"both releases use jaxlib {bad.release.jaxlib}")

    # An older jaxlib under a newer jax works far more often than the reverse.
    older, newer = sorted((good, bad), key=lambda build: build.release.version)
    for jax, jaxlib in ((newer, older), (older, newer)):
        native = {n: v for n, v in judge.trials.installed(jaxlib).items() if is_native(n)}
        mixed = replace(jax.swapping(native), is_disguised=True)
        is_good = judge.holds(mixed)
        if is_good or judge.verdict(mixed) == Verdict.BAD:
            said = f"jax {jax.release.version} is {'good' if is_good else 'bad'}"
            component = "jaxlib" if is_good == (jaxlib == good) else "jax"
            return Culprit(component, f"{said} with jaxlib {jaxlib.release.jaxlib}")
    return Culprit(None, "neither release runs the command with the other's jaxlib")


def in_environment(judge: Judge, clean: Build, users: Build, python: Python) -> Culprit | None:
    """Compare the user's environment, which is bad, with a good one that has the same JAX."""
    ours, theirs = judge.trials.installed(clean), judge.trials.installed(users)
    shared = differences(theirs, ours)
    # Packages that only the user has come second: there may be gigabytes of them.
    for changed in (shared, shared | {n: v for n, v in theirs.items() if n not in ours}):

        def is_bad(names: Sequence[str], changed: Mapping[str, str] = changed) -> bool:
            return judge.verdict(clean.swapping(_only(changed, names))) == Verdict.BAD

        if changed and is_bad([*changed]):
            broken = clean.swapping(_only(changed, names := smallest([*changed], is_bad)))
            if judge.confirm(clean, broken):
                return _dependency(judge, names, clean, broken, python)
    return None


def differences(these: Mapping[str, str], others: Mapping[str, str]) -> dict[str, str]:
    """Return these versions of the packages that the others have in another version."""
    return {name: v for name, v in these.items() if v and others.get(name) not in (None, "", v)}


def dependencies_in(versions: Mapping[str, str]) -> dict[str, str]:
    return {name: v for name, v in versions.items() if name != "jax" and not is_native(name)}


def _only(versions: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    return {name: versions[name] for name in names}


def _dependency(
    judge: Judge, names: Sequence[str], good: Build, bad: Build, python: Python
) -> Culprit:
    """`good` and `bad` differ in the packages that are named, and in nothing else."""
    of_good, of_bad = judge.trials.installed(good), judge.trials.installed(bad)
    name, jax = _most_required(judge, names, bad), f"JAX {bad.release.version}"
    if name not in of_good:
        return Culprit(name, f"{jax} is good without {name} {of_bad[name]}")
    if len(names) > 1 and isinstance(judge, FailureJudge):
        judge = FailureJudge(judge.trials)  # With no other package changed, it fails in other ways.

    ends = Version(of_bad[name]), Version(of_good[name])
    listed = releases.by_version(index.list_files(judge.trials.context, [name])[name])
    versions = [
        version
        for version, files in listed.items()
        if min(ends) < version < max(ends)
        and any(releases.fits(file, python) and not file.is_yanked for file in files)
    ]
    versions = [ends[0], *sorted(versions, reverse=ends[0] > ends[1]), ends[1]]
    row = [bad, *(good.swapping({name: str(version)}) for version in versions[1:-1]), good]
    last_bad, first_good = 0, len(row) - 1
    if (found := boundary_in(judge, row)) and found.is_confirmed:
        last_bad, first_good = row.index(found.bad), row.index(found.good)
    beside = "".join(f" and {n} {of_good[n]}" for n in names if n != name and n in of_good)
    return Culprit(
        name,
        f"{jax} is good with {name} {versions[first_good]}{beside}, and bad with {name} "
        f"{versions[last_bad]}",
        requirement.avoiding(name, versions[:first_good], sorted(versions)),
    )


def _most_required(judge: Judge, names: Sequence[str], build: Build) -> str:
    """Packages that are built on NumPy can only change together with it, so NumPy is named."""
    if len(names) == 1:
        return names[0]
    site = str(judge.trials.environment(build).site_packages)
    found = (one for name in names for one in metadata.distributions(name=name, path=[site]))
    lines = [line for one in found for line in one.requires or () if "extra" not in line]
    required = {canonicalize_name(re.split(r"[^\w.-]", line)[0]) for line in lines}
    return max(names, key=lambda name: name in required)
