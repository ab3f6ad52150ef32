"""The version that a wheel gets, and how it is stamped into `version.py`."""

import re
from collections.abc import Mapping

from packaging.version import InvalidVersion, Version

from jaxwright.errors import BadWheelError, UsageError

WHEEL_TYPE_VARIABLES = (
    "ML_WHEEL_TYPE",
    "ML_WHEEL_VERSION_SUFFIX",
    "ML_WHEEL_BUILD_DATE",
    "ML_WHEEL_GIT_HASH",
)
READ_BY_WHEEL_TYPE = {
    "release": ("ML_WHEEL_VERSION_SUFFIX",),
    "nightly": ("ML_WHEEL_BUILD_DATE",),
    "custom": WHEEL_TYPE_VARIABLES,
}
#: The parts of a local version that mark a build for finding faults.
DEBUG_LABEL, SANITIZER_LABELS = "debug", ("asan", "hwasan", "lsan", "tsan", "ubsan")


def with_label(version: Version, label: str) -> Version:
    """Add `label`, which may be empty, to the local version."""
    local = ".".join(filter(None, [version.local, label]))
    return Version(f"{version.public}+{local}".removesuffix("+"))


def diagnostic_labels(version: Version) -> tuple[str, ...]:
    parts = (version.local or "").split(".")
    return tuple(part for part in parts if part in (DEBUG_LABEL, *SANITIZER_LABELS))


def with_fingerprint(base: Version, fingerprint: str) -> Version:
    """jax asks for `jaxlib>=V,<=V`, which a local version meets and .dev and .post do not."""
    return Version(f"{base.public}+{label_for(fingerprint)}")


def label_for(fingerprint: str) -> str:
    """The letters keep an all-digit fingerprint from being normalised as a number."""
    return f"jw{fingerprint[:10]}"


def with_suffix(base: Version, suffix: str) -> Version:
    """A `+label` replaces the base's label. Any other suffix replaces all after the numbers."""
    try:
        version = Version((base.public if suffix.startswith("+") else base.base_version) + suffix)
    except InvalidVersion:
        version = None
    if version is None or version.release != base.release:
        raise UsageError(
            f"The suffix {suffix!r} does not make a valid version of {base.base_version}.",
            "Give it with its + or dot, such as +mybuild or .dev20270101.",
        )
    return version


def suffix_for_wheel_type(environment: Mapping[str, str]) -> str | None:
    """The suffix that upstream's ML_WHEEL_* settings ask for, or None if they ask for none."""
    wheel_type, suffix, date, commit = (environment.get(name, "") for name in WHEEL_TYPE_VARIABLES)
    development = f".dev{date.replace('-', '')}" if date else ""
    match wheel_type:
        case "":
            return None
        case "snapshot":
            return ".dev0+selfbuilt"
        case "release":
            return suffix.replace("-", "")
        case "nightly" if date:
            return development
        case "nightly":
            raise UsageError("ML_WHEEL_TYPE=nightly needs ML_WHEEL_BUILD_DATE, such as 2027-01-31.")
        case "custom":
            return development + (f"+{commit.lstrip('0')[:9]}" if commit else "") + suffix
    raise UsageError(
        f"ML_WHEEL_TYPE={wheel_type} is unknown.", "Use snapshot, release, nightly or custom."
    )


def source_date_epoch(environment: Mapping[str, str]) -> int:
    text = environment.get("SOURCE_DATE_EPOCH") or "0"
    if not re.fullmatch(r"-?[0-9]{1,18}", text):
        raise UsageError(f"SOURCE_DATE_EPOCH must be a whole number of seconds, not {text!r}.")
    return int(text)


def release_in(source: str) -> str | None:
    """The release that JAX's `version.py` is from."""
    match = re.search(r"(?m)^_version = ['\"]([0-9]+(?:\.[0-9]+)*)['\"]", source)
    return match[1] if match else None


def commit_in(source: str) -> str | None:
    """The commit that a built `version.py` records."""
    match = re.search(r"(?m)^_git_hash\b[^=\n]*= ['\"]([0-9a-f]{40,64})['\"]", source)
    return match[1] if match else None


def stamp(source: str, version: Version, name: str) -> str:
    """Rewrites JAX's `version.py`, called `name` in messages, to report `version`."""
    source, found = re.subn(
        r"(?m)^_release_version\b[^\r\n]*", f"_release_version: str = '{version}'", source
    )
    if not found:
        raise BadWheelError(f"{name} has no _release_version line to hold the version.")
    # Upstream keeps only all-digit parts, and would read 0.12.1+ab as (0, 12).
    return re.sub(
        r"(?m)^__version_info__\b[^\r\n]*", f"__version_info__ = {version.release}", source
    )
