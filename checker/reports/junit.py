"""A report as JUnit XML: a test case for each subject, and one for each finding."""

from __future__ import annotations

from xml.etree import ElementTree

from ..compare.status import Status
from .report import Report
from .text import printable, replay_hint


def as_junit(report: Report) -> str:
    suite = ElementTree.Element("testsuite", name="relayspec", time=f"{report.seconds:.3f}")
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in (
        ("seed", report.seed),
        ("programs", report.programs),
        ("interrupted", report.interrupted),
    ):
        ElementTree.SubElement(properties, "property", name=name, value=str(value))

    def case(group: str, name: str, seconds: float = 0.0) -> ElementTree.Element:
        labels = {"classname": f"relayspec.{group}", "name": printable(name), "time": f"{seconds:.3f}"}
        return ElementTree.SubElement(suite, "testcase", labels)

    def mark(element: ElementTree.Element, tag: str, message: str, text: str = "") -> ElementTree.Element:
        child = ElementTree.SubElement(element, tag, message=printable(message))
        child.text = printable(text)
        return child

    for name, row in report.rows.items():
        element = case("subjects", name, row.seconds)
        counts = ", ".join(f"{count} {status}" for status, count in row.verdicts.items()) or "no programs"
        if shortfall := report.shortfall(name):
            mark(element, "skipped" if report.watched else "error", f"{shortfall}: {counts}")
        elif row.verdicts[Status.FAILED]:
            mark(element, "skipped", f"see the findings: {counts}")
        ElementTree.SubElement(element, "system-out").text = f"{counts}; {row.changed} changed"
    for error in report.errors:
        mark(case("run", "the run ended early"), "error", error)
    for finding in report.findings:
        text = f"{finding}{replay_hint(finding)}"
        name = f"{finding.origin}: {finding.cause}" if finding.origin else str(finding.cause)
        mark(case("findings", name), "failure", finding.title, text).set("type", finding.kind)
    for finding in report.known:
        mark(case("known", str(finding.cause)), "skipped", "known, and still fails", str(finding))
    for finding in report.unchecked:
        mark(case("known", str(finding.cause)), "skipped", "known, and not checked")
    for finding in report.fixed:
        ElementTree.SubElement(case("known", str(finding.cause)), "system-out").text = "fixed"
    for name, tag in (
        ("tests", "testcase"),
        ("failures", "failure"),
        ("errors", "error"),
        ("skipped", "skipped"),
    ):
        suite.set(name, str(len(list(suite.iter(tag)))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode")
