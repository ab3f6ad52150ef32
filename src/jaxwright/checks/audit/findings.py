"""What the rules find in each wheel, gathered into one result for each check."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from jaxwright.checks.report import CheckResult, Status

#: Each check, with what its pass means and what mends its failure.
CHECKS = {
    "archive.zip": ("The zip structure is sound.", "Build or download the wheel again."),
    "archive.names": ("Every member can be installed.", "Rename or remove the member."),
    "archive.record": ("Every member matches RECORD.", "After an edit, repack with `wheel pack`."),
    "metadata.wheel": ("The name, WHEEL and layout agree.", "Change tags with `wheel tags`."),
    "metadata.core": ("METADATA is valid.", "Correct the project's metadata."),
    "metadata.entry_points": ("The entry points are valid.", "Correct the entry point."),
    "metadata.pypi": ("The wheels meet PyPI's own rules.", ""),
    "elf.platform": ("The tag is true.", "Build for an older glibc, or use auditwheel repair."),
    "elf.loading": ("Nothing stops a library from loading.", "Link the library again."),
    "elf.contents": ("No library holds what it should not.", "Link or strip the library again."),
    "elf.runtimes": (
        "No library needs a GPU vendor's runtime without declaring it.",
        "Declare the vendor's packages in METADATA, and point an RPATH at them. Never bundle them.",
    ),
    "elf.gpus": ("There is no GPU code.", ""),
    "set.versions": ("Versions and requirements agree.", "Use the wheels of one build."),
    "set.files": ("No file is in two wheels.", "Ship the file in only one of the wheels."),
    "size.budget": ("", "Build with --strip, or raise --budget."),
    "size.pypi": ("The wheels are within PyPI's limit.", "Ask PyPI to raise the project's limit."),
    "size.largest": ("", ""),
}

NO_ELF = "There is no ELF file."

_SHOWN = 20  # For one check of one wheel.
_WIDTH = 400


@dataclass
class Findings:
    """Those of one wheel."""

    wheel: str
    lines: dict[str, list[tuple[Status, str]]] = field(default_factory=lambda: defaultdict(list))
    skipped: dict[str, str] = field(default_factory=dict)
    upstream: set[str] = field(default_factory=set)  # Libraries that the user cannot link again.

    def fail(self, check: str, text: str) -> None:
        self.lines[check].append(("fail", text))

    def warn(self, check: str, text: str) -> None:
        self.lines[check].append(("warn", text))

    def note(self, check: str, text: str) -> None:
        self.lines[check].append(("pass", text))

    def withdraw(self, check: str, reason: str) -> None:
        self.lines.pop(check, None)
        self.skipped[check] = reason

    def skip(self, prefix: str, reason: str) -> None:
        for check in CHECKS:
            if check.startswith(prefix) and check not in self.lines:
                self.skipped.setdefault(check, reason)


def results(wheels: Sequence[Findings]) -> Iterator[CheckResult]:
    for check, (meaning, fix) in CHECKS.items():
        reasons = {wheel.wheel: wheel.skipped[check] for wheel in wheels if check in wheel.skipped}
        if len(reasons) == len(wheels):
            yield CheckResult(check, "skip", " ".join(dict.fromkeys(reasons.values())))
            continue
        statuses = {status for wheel in wheels for status, _ in wheel.lines.get(check, ())}
        worst: Status = "fail" if "fail" in statuses else "warn" if "warn" in statuses else "pass"
        lines = [line for wheel in wheels for line in _lines(wheel, check)] or [meaning]
        lines += [f"{name} is not checked: {why}" for name, why in reasons.items() if why != NO_ELF]
        is_ours = any(
            status != "pass" and text.partition(" ")[0] not in wheel.upstream
            for wheel in wheels
            for status, text in wheel.lines.get(check, ())
        )
        yield CheckResult(check, worst, "\n".join(lines), fix if is_ours else "")


def _lines(wheel: Findings, check: str) -> Iterator[str]:
    found = sorted(dict.fromkeys(wheel.lines.get(check, ())), key=lambda line: line[0] != "fail")
    if found:
        yield f"{wheel.wheel}:"
    for _, text in found[:_SHOWN]:
        # Names come from the wheel, and must not reach a terminal as control codes.
        yield "  " + "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:_WIDTH])
    if len(found) > _SHOWN:
        yield f"  There are {len(found) - _SHOWN} more."
