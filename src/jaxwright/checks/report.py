"""The results of checks, as text, JSON and JUnit XML."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Literal

from jaxwright.errors import JaxwrightError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.host.files import dump_document
from jaxwright.host.redact import redact

SCHEMA = 1

Status = Literal["pass", "warn", "fail", "skip"]

_NOT_XML = "[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]"


class Verdict(Exception):
    """Ends a check with something other than a pass."""

    status: Status

    def __init__(self, detail: str, fix: str = "") -> None:
        super().__init__(detail)
        self.detail = detail
        self.fix = fix


class CheckFailed(Verdict):
    status = "fail"


class CheckWarned(Verdict):
    status = "warn"


class CheckSkipped(Verdict):
    status = "skip"


@frozen
class CheckResult:
    """The result of one check."""

    id: str
    status: Status
    detail: str  # For a skip, the reason.
    fix: str = ""

    @classmethod
    def of(cls, id: str, check: Callable[[], str]) -> "CheckResult":
        """Runs a check, which returns what it saw or raises a Verdict."""
        try:
            return cls(id, "pass", redact(check()))
        except Verdict as verdict:
            return cls(id, verdict.status, redact(verdict.detail), redact(verdict.fix))


@frozen
class Report:
    """The results of `audit`, `smoke`, `doctor` or `release`."""

    checks: tuple[CheckResult, ...]

    def count(self, status: Status) -> int:
        return sum(result.status == status for result in self.checks)

    @property
    def exit_status(self) -> int:
        return 1 if self.count("fail") else 0

    def totals(self) -> str:
        warned = f", {self.count('warn')} warned" if self.count("warn") else ""
        return (
            f"{self.count('pass')} passed, {self.count('fail')} failed, "
            f"{self.count('skip')} skipped{warned}"
        )

    def to_text(self, *, verbose: bool = True) -> str:
        """Without `verbose`, the checks of a group that passed or were skipped share one line."""
        results = self.checks if verbose else self._condensed()
        width, lines = max((len(result.id) for result in results), default=0), []
        for result in results:
            head = f"{result.status}  {result.id:<{width}}  "
            body = f"{result.detail}\nfix: {result.fix}" if result.fix else result.detail
            lines.append(head + body.replace("\n", "\n" + " " * len(head)))
        return "\n".join(lines)

    def _condensed(self) -> tuple[CheckResult, ...]:
        """What is amiss comes last, where it is seen."""
        amiss, lines = [r for r in self.checks if r.status in ("warn", "fail")], []
        for group in dict.fromkeys(result.id.partition(".")[0] for result in self.checks):
            own = [r for r in self.checks if r.id.partition(".")[0] == group and r not in amiss]
            reasons = [r.detail.partition("\n")[0] for r in own if r.status == "skip"]
            if len(own) == 1 and "\n" not in own[0].detail:
                lines += own
            elif passed := [r.id.partition(".")[2] for r in own if r.status == "pass"]:
                skipped = f" ({len(reasons)} more skipped)" if reasons else ""
                lines.append(CheckResult(group, "pass", ", ".join(passed) + skipped))
            elif own:
                lines.append(CheckResult(group, "skip", reasons[0]))
        return (*lines, *amiss)

    def show(self, context: Context, command: str, *, brief: bool = False) -> None:
        """If nothing failed, a `brief` report has only its warnings and its totals."""
        console, shown = context.console, self
        if (console.is_brief or (brief and not console.verbose)) and not self.exit_status:
            console.record(self.to_text())
            shown = Report(tuple(result for result in self.checks if result.status == "warn"))
        text = shown.to_text(verbose=console.verbose)
        console.say(*filter(None, [text]), f"{command}: {self.totals()}")
        if self.exit_status and context.console.log_path:
            context.console.say(f"Full log: {context.console.log_path}")

    def to_json(self, more: Mapping[str, object] = {}) -> str:
        return dump_document(SCHEMA, {**more, "checks": [asdict(result) for result in self.checks]})

    def to_junit(self, name: str) -> str:
        from xml.etree import ElementTree  # Every command imports this module.

        root = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            name=name,
            tests=str(len(self.checks)),
            failures=str(self.count("fail")),
            errors="0",
            skipped=str(self.count("skip")),
        )
        for result in self.checks:
            group = result.id.partition(".")[0]
            case = ElementTree.SubElement(suite, "testcase", classname=group, name=result.id)
            text = re.sub(_NOT_XML, "\ufffd", "\n".join(filter(None, [result.detail, result.fix])))
            tag = {"fail": "failure", "skip": "skipped"}.get(result.status)
            child = ElementTree.SubElement(case, tag or "system-out")
            child.text = text
            if tag:
                child.set("message", text.partition("\n")[0])
        return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


class ChecksFailedError(JaxwrightError):
    """The wheels were built, and failed a check. `report` says which."""

    def __init__(self, report: Report) -> None:
        failed = [check.id for check in report.checks if check.status == "fail"]
        super().__init__(f"These checks failed: {', '.join(failed)}.")
        self.report = report
