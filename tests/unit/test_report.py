import json
from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from jaxwright.checks.report import CheckResult, Report

RESULTS = st.builds(
    CheckResult, st.just("a.b"), st.sampled_from(["pass", "warn", "fail", "skip"]), st.text()
)


@given(st.lists(RESULTS))
def test_any_text_gives_valid_json_and_xml(results):
    report = Report(tuple(results))
    statuses = [result.status for result in results]
    checks = json.loads(report.to_json())["checks"]
    assert [(c["status"], c["detail"]) for c in checks] == [(r.status, r.detail) for r in results]
    xml = ElementTree.fromstring(report.to_junit("smoke").encode())
    assert len(xml.findall(".//failure")) == statuses.count("fail")
    assert len(xml.findall(".//skipped")) == statuses.count("skip")
    assert report.exit_status == ("fail" in statuses)
    assert report.totals().startswith(f"{statuses.count('pass')} passed")


def test_only_what_is_amiss_is_shown_in_full():
    rows = [
        "a.x fail bad",
        "a.y pass ok",
        "a.z skip no",
        "b.x skip why",
        "b.y skip why",
        "c.x pass ok",
    ]
    report = Report(tuple(CheckResult(*row.split()) for row in rows))
    assert [" ".join(line.split()) for line in report.to_text(verbose=False).splitlines()] == [
        *("pass a y (1 more skipped)", "skip b why", "pass c.x ok", "fail a.x bad")
    ]
    assert len(report.to_text().splitlines()) == len(rows)
