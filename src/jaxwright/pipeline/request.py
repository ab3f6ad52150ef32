"""What every command that makes wheels is asked for. Each kind of wheel adds its own fields."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from packaging.version import InvalidVersion, Version

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.request.fields import command_line, listed, path, text
from jaxwright.request.flags import CONTRADICTIONS, MakeFlags, ReleaseFlags, TestFlags


@frozen
class TestCommand:
    """The user's own tests."""

    __test__ = False  # For pytest.
    words: tuple[str, ...]
    requires: tuple[str, ...]

    @classmethod
    def of(cls, flags: TestFlags) -> "TestCommand | None":
        requires = tuple(listed(flags.test_requires))
        try:
            words = tuple(shlex.split(flags.test_command or ""))
        except ValueError as error:
            raise UsageError(f"--test_command: {error}") from None
        if requires:
            _check_requirements(requires)
        if operator := next((word for word in words if word in ("&&", "||", "|", ";", ">")), None):
            raise UsageError(
                f"--test_command is not run by a shell, so it cannot hold {operator}.",
                "Put the commands in a script, and name that script.",
            )
        if requires and not words:
            raise UsageError(
                "--test_requires is for --test_command, which is not given.",
                "Add --test_command, or leave --test_requires out.",
            )
        return cls(words, requires) if words else None


@frozen(kw_only=True)
class Request:
    output_path: Path
    smoke: bool
    tests: TestCommand | None
    install: str | None  # Empty for the active environment.
    editable: bool
    dry_run: bool
    given: Mapping[str, list[str]]  # The flags that were given, as a command line spells them.

    def idle(self, why: str, *flags: str) -> Iterator[str]:
        """Yield a note on each of `flags` that was given, and that has nothing to act on."""
        return (f"--{name} has no effect: {why}." for name in flags if name in self.given)


def read_request(flags: MakeFlags) -> Request:
    for first, second in CONTRADICTIONS:
        if getattr(flags, first, None) and getattr(flags, second, None):
            raise UsageError(f"--{first} and --{second} contradict each other. Give one of them.")
    tests = TestCommand.of(flags) if isinstance(flags, TestFlags) else None
    install, output = getattr(flags, "install", None), flags.output_path
    is_checked_by_default = isinstance(flags, ReleaseFlags) or bool(tests)
    return Request(
        output_path=path("--output_path", "dist" if output is None else output),
        smoke=is_checked_by_default if flags.smoke is None else flags.smoke,
        tests=None if flags.smoke is False else tests,
        install="" if install is True else text(install),
        editable=bool(getattr(flags, "editable", None)),
        dry_run=bool(flags.dry_run),
        given=command_line(flags),
    )


def version_of(flag: str, given: object, example: str = "0.12.1") -> Version:
    try:
        return Version(str(given))
    except InvalidVersion:
        raise UsageError(f"{flag}{given} is not a version such as {example}.") from None


def _check_requirements(requires: Iterable[str]) -> None:
    from packaging.requirements import InvalidRequirement, Requirement  # It is slow to import.

    try:
        [*map(Requirement, requires)]
    except InvalidRequirement as error:
        raise UsageError(f"--test_requires: {error}") from None
