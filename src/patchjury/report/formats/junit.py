"""JUnit XML: a suite for each patch, and a case for each item."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from patchjury.core.result import Attempt, Result
from patchjury.core.text import one_line, printable
from patchjury.report import wording
from patchjury.report.findings import judged, located, notes_on, subjects


def render(result: Result) -> str:
    root = Element("testsuites", name="patchjury")
    for attempt in subjects(result):
        _add_suite(root, result, attempt)
    for element in (root, *root):
        counts = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in counts.items()}
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _add_suite(root: Element, result: Result, attempt: Attempt) -> None:
    suite, grade = _add(root, "testsuite", name=attempt.title, time="0"), attempt.grade
    verdicts = {item.id: verdict for item, verdict in judged(result.rubric, grade)}
    notes = " ".join(notes_on(attempt)) or wording.standing(attempt)
    # What was not judged must never read as a pass.
    unjudged = "error" if not grade or grade.ungraded else "failure"
    for item in result.rubric.items if result.rubric else ():
        name = f"{item.id}: {one_line(item.description, 200)}"
        case = _add(suite, "testcase", classname=f"patchjury.{item.axis}", name=name, time="0")
        if not (verdict := verdicts.get(item.id)):
            _add(case, unjudged, message=notes)
        elif verdict.met:
            _add(case, "system-out", verdict.evidence_with_place)
        else:
            place = located(attempt.patch, verdict)
            case.attrib |= {"file": _allowed(place.path), "line": str(place.line)}
            text = f"{item.description}\n{verdict.evidence_with_place}"
            _add(case, "failure", text, message=verdict.evidence, type=wording.WEIGHTS[item.weight])
    if not result.rubric:
        case = _add(suite, "testcase", classname="patchjury", name="The patch is accepted", time="0")
        if not attempt.accepted:
            _add(case, unjudged, message=notes)
    _add(suite, "system-out", notes)


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, {name: _allowed(value) for name, value in attributes.items()})
    element.text = _allowed(text)
    return element


def _allowed(text: str) -> str:
    """Without the characters that XML forbids."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))
