"""Which version a release has in an index, and whether the index can take it."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from jaxwright.errors import UsageError
from jaxwright.host.abi import Python
from jaxwright.release.index.records import Release, in_service
from jaxwright.wheel import machines

_ADVICE = "Choose a higher --version_suffix, or give none and the release is numbered."


def automatic(releases: Sequence[Release], fingerprints: Collection[str], plain: str) -> str:
    """Return the label that these contents have already, or else the next one.

    `plain` is their label outside an index. A number sorts above any label that starts with a
    letter, and the fingerprint still tells two indexes' releases apart.
    """
    for release in reversed(in_service(releases)):
        is_same = {wheel.fingerprint for wheel in release.wheels} == {*fingerprints}
        if is_same and release.version.local:
            return release.version.local
    return f"{next_number(releases)}.{plain}"


def suffix_above(releases: Iterable[Release], newest: Version) -> str:
    return f"{newest.public.removeprefix(newest.base_version)}+{next_number(releases)}"


def next_number(releases: Iterable[Release]) -> int:
    firsts = ((release.version.local or "").partition(".")[0] for release in releases)
    return 1 + max(map(int, filter(str.isdigit, firsts)), default=0)


def check_order(releases: Sequence[Release], version: Version, base_version: str) -> None:
    """Refuse a version that an upgrade would not take."""
    if any(release.version == version for release in releases):
        return
    if version <= Version(base_version):
        raise UsageError(
            f"{version} does not sort above JAX's own {base_version}, so installers could take "
            "that instead.",
            _ADVICE,
        )
    if (newest := newest_on(releases, base_version)) and version < newest:
        can_number = newest.public == base_version
        raise UsageError(
            f"{version} sorts below the published {newest}, so no upgrade would install it.",
            _ADVICE if can_number else "Choose a --version_suffix that sorts higher.",
        )


def newest_on(releases: Iterable[Release], base_version: str) -> Version | None:
    """Return the release of that JAX which an upgrade takes."""
    versions = (r.version for r in in_service(releases) if r.base_version == base_version)
    return max(versions, default=None)


def refuse_yanked(same: Sequence[Release]) -> None:
    """`same` are the releases that have the contents of a new one."""
    if same and not in_service(same):
        version, why = same[-1].version, f" ({same[-1].yanked})" if same[-1].yanked else ""
        raise UsageError(
            f"These contents were published as {version}, which was yanked{why}.",
            f"Change the patches. To restore that release, run: jaxwright yank {version} --undo",
        )


def refuse_dropping_cuda(
    releases: Sequence[Release], base_version: str, names: Iterable[str]
) -> None:
    """An upgrade would put a newer jaxlib beside the old plugins, which JAX then does not load."""
    if not (good := in_service(releases)) or Version(base_version) <= Version(
        good[-1].base_version
    ):
        return
    parts = [release for release in good if release.version == good[-1].version]
    had = {name for part in parts for name in (*part.projects, *part.official) if "cuda" in name}
    if had and not any("cuda" in name for name in names):
        raise UsageError(
            f"{good[-1].version} has CUDA wheels, and this release of JAX {base_version} has none. "
            "Whoever upgrades to it would fall back to the CPU.",
            "Add --enable_cuda. To release without CUDA all the same, pass --noenable_cuda.",
        )


def warnings(
    releases: Sequence[Release], new: Release, is_new: bool, *, can_yank: bool = True
) -> Iterator[str]:
    """Yield each way in which an upgrade would not lead to the new release."""
    version, newest = new.version, newest_on(releases, new.base_version)
    if newest and newest > version:
        later = {r.version for r in in_service(releases) if version < r.version <= newest}
        commands = "".join(f"\n  jaxwright yank {other}" for other in sorted(later))
        withdraw = (
            f"To withdraw what came after them:{commands}" if can_yank else "Yank it on the server."
        )
        yield (
            f"These contents are published as {version}, but users still get the later {newest}. "
            f"{withdraw}\nOr, to publish them again above it, add "
            f"--version_suffix={suffix_above(releases, newest)}"
        )
    elif newest and is_new and newest != version:
        before = [release for release in releases if release.version == newest]
        if gained := sorted(new.projects.difference(*(r.projects for r in before))):
            yield (
                f"This release adds {', '.join(gained)}. Give uv projects the new recipe, so "
                "that they cannot take an official wheel instead."
            )
        if lost := lacking(before, new):
            yield (
                f"Unlike {newest}, this release has no wheel for {', '.join(lost)}. "
                "Whoever needs one cannot upgrade to it."
            )
    elif not newest and version < Version(f"{new.base_version}+jwz"):
        yield (
            f"{version} sorts below the +jw label of a build that was made without an index. "
            "`pip install -U` would keep such a build; a suffix that starts with a number wins."
        )


def check_contents(releases: Sequence[Release], new: Release) -> None:
    """A published version can gain wheels for another machine or Python, and nothing else."""
    listed = {wheel.file: wheel for release in releases for wheel in release.wheels}
    for wheel in new.wheels:
        if listed.get(wheel.file, wheel).fingerprint != wheel.fingerprint:
            raise UsageError(f"{wheel.file} is published already, with other contents.", _ADVICE)
    had = [wheel.file for r in releases if r.version == new.version for wheel in r.wheels]
    files = [wheel.file for wheel in new.wheels]
    if not had or set(files) <= set(had):
        return
    served = {target for file in had for target in _targets(file)}
    added = {target for file in files if file not in had for target in _targets(file)}
    if served & added or set(filter(_is_pure, had)) != set(filter(_is_pure, files)):
        raise UsageError(f"{new.version} is published already, with other wheels.", _ADVICE)


def lacking(earlier: Iterable[Release], new: Release) -> list[str]:
    """Name the projects that `new` no longer has, or else the machines and Pythons."""
    had = [wheel for release in earlier for wheel in release.wheels]
    if projects := {wheel.project for wheel in had} - new.projects:
        return sorted(projects)
    served = {target for wheel in new.wheels for target in _targets(wheel.file)}
    lost = {target for wheel in had for target in _targets(wheel.file)} - served
    return sorted(f"Python {python} on {machine}" for machine, python in lost if python)


def _is_pure(file: str) -> bool:
    return file.endswith("-any.whl")


def _targets(file: str) -> Iterator[tuple[str, Python | None]]:
    tags = parse_wheel_filename(file)[3]
    for machine in () if _is_pure(file) else machines.BY_NAME.values():
        if machine.runs(tags):
            yield machine.name, Python.required_by(tags)
