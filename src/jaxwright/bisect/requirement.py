"""Writes the requirement that keeps a resolver away from failing releases."""

from collections.abc import Collection, Sequence

from packaging.version import Version


def avoiding(
    package: str, failing: Collection[Version], known: Sequence[Version], *, has_floor: bool = False
) -> str | None:
    """`known` is in order. Failures at one of its ends are taken to go on beyond that end.

    With `has_floor`, what is older than `known` is left out too.
    """
    passing = [version for version in known if version not in failing]
    if not passing:
        return None
    clauses = [f">={passing[0]}"] * (has_floor or passing[0] != known[0])
    for version in (v for v in known if v in failing and passing[0] < v < passing[-1]):
        series = [other for other in known if other.release[:2] == version.release[:2]]
        is_whole = len(series) > 1 and not set(series) & set(passing)
        clauses.append(f"!={version.major}.{version.minor}.*" if is_whole else f"!={version}")
    clauses += [f"<{version}" for version in known if version > passing[-1]][:1]
    return package + ",".join(dict.fromkeys(clauses))
