"""The results of checks, as text, JSON and JUnit XML."""

import re
from dataclasses import asdict, dataclass
from typing import Literal
from xml.etree import ElementTree

from jaxwright.files import dump_document

SCHEMA = 1

Status = Literal["pass", "warn", "fail", "skip"]

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class Result:
    id: str
    status: Status
    detail: str  # For a skip, the reason.
    fix: str = ""

    def __str__(self) -> str:
        fix = f"\nfix: {self.fix}" if self.fix else ""
        return f"{self.status}  {self.id:<16}  {self.detail}{fix}".replace("\n", "\n" + " " * 24)


@dataclass(frozen=True)
class Report:
    results: tuple[Result, ...]

    def count(self, status: Status) -> int:
        return sum(result.status == status for result in self.results)

    @property
    def exit_status(self) -> int:
        return 1 if self.count("fail") else 0

    def totals(self) -> str:
        warned = f", {self.count('warn')} warned" if self.count("warn") else ""
        return (
            f"{self.count('pass')} passed, {self.count('fail')} failed, "
            f"{self.count('skip')} skipped{warned}"
        )

    def to_json(self) -> str:
        return dump_document(SCHEMA, {"checks": [asdict(result) for result in self.results]})

    def to_junit(self, name: str) -> str:
        root = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            name=name,
            tests=str(len(self.results)),
            failures=str(self.count("fail")),
            errors="0",
            skipped=str(self.count("skip")),
        )
        for result in self.results:
            group = result.id.partition(".")[0]
            case = ElementTree.SubElement(suite, "testcase", classname=group, name=result.id)
            text = _NOT_XML.sub("\ufffd", "\n".join(filter(None, [result.detail, result.fix])))
            tag = {"fail": "failure", "skip": "skipped"}.get(result.status)
            child = ElementTree.SubElement(case, tag or "system-out")
            child.text = text
            if tag:
                child.set("message", text.partition("\n")[0])
        return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"
