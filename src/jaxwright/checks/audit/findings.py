"""What the rules find in each wheel, gathered into one result for each check."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from jaxwright.checks.report import CheckResult, Status

#: Each check, with what its pass means and what mends its failure.
CHECKS = {
    "archive.zip": ("the zip structure is sound", "Build or download the wheel again."),
    "archive.names": ("every member can be installed", "Rename or remove the member."),
    "archive.record": ("every member matches RECORD", "After an edit, repack with `wheel pack`."),
    "metadata.wheel": ("the file name, WHEEL and the layout agree", "Use `wheel tags`, not mv."),
    "metadata.core": ("METADATA is valid", "Correct the project's metadata."),
    "metadata.entry_points": ("the entry points are valid", "Correct the entry point."),
    "metadata.pypi": ("PyPI's own rules are met", ""),
    "elf.platform": (
        "the platform tag is true",
        "Build for an older glibc, or use auditwheel repair.",
    ),
    "elf.loading": ("nothing stops a library from loading", "Link the library again."),
    "elf.contents": ("no library holds what it should not", "Link it again, or leave it out."),
    "elf.gpus": ("there is no GPU code", ""),
    "set.versions": ("versions and requirements agree", "Use wheels of one build."),
    "set.files": ("no file has two owners", "Ship the file in one of the wheels only."),
    "size.budget": ("", "Try --strip, or raise --budget."),
    "size.pypi": ("within PyPI's limit", "PyPI raises a project's limit on request."),
    "size.largest": ("", ""),
}

NO_ELF = "there is no ELF file"

_SHOWN = 20  # For one check of one wheel.
_WIDTH = 400


@dataclass
class Findings:
    """Those of one wheel."""

    wheel: str
    lines: dict[str, list[tuple[Status, str]]] = field(default_factory=lambda: defaultdict(list))
    skipped: dict[str, str] = field(default_factory=dict)

    def fail(self, check: str, text: str) -> None:
        self.lines[check].append(("fail", text))

    def warn(self, check: str, text: str) -> None:
        self.lines[check].append(("warn", text))

    def note(self, check: str, text: str) -> None:
        self.lines[check].append(("pass", text))

    def skip(self, prefix: str, reason: str) -> None:
        for check in CHECKS:
            if check.startswith(prefix) and check not in self.lines:
                self.skipped.setdefault(check, reason)


def results(wheels: Sequence[Findings]) -> Iterator[CheckResult]:
    for check, (meaning, fix) in CHECKS.items():
        reasons = {wheel.wheel: wheel.skipped[check] for wheel in wheels if check in wheel.skipped}
        if len(reasons) == len(wheels):
            yield CheckResult(check, "skip", "; ".join(dict.fromkeys(reasons.values())))
            continue
        statuses = {status for wheel in wheels for status, _ in wheel.lines.get(check, ())}
        worst: Status = "fail" if "fail" in statuses else "warn" if "warn" in statuses else "pass"
        lines = [line for wheel in wheels for line in _lines(wheel, check)] or [meaning]
        lines += [f"{name} is not checked: {why}" for name, why in reasons.items() if why != NO_ELF]
        yield CheckResult(check, worst, "\n".join(lines), "" if worst == "pass" else fix)


def _lines(wheel: Findings, check: str) -> Iterator[str]:
    found = sorted(dict.fromkeys(wheel.lines.get(check, ())), key=lambda line: line[0] != "fail")
    if found:
        yield f"{wheel.wheel}:"
    for _, text in found[:_SHOWN]:
        # Names come from the wheel, and must not reach a terminal as control codes.
        yield "  " + "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:_WIDTH])
    if len(found) > _SHOWN:
        yield f"  and {len(found) - _SHOWN} more"
