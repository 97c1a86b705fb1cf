"""Unmet items as the workflow commands that GitHub Actions shows beside a diff."""

from patchjury.core.grade import unmet
from patchjury.core.result import Result
from patchjury.core.rubric import MUST_HAVE
from patchjury.core.text import one_line, printable
from patchjury.report import wording
from patchjury.report.findings import located

_IN_MESSAGE = {ord("%"): "%25", ord("\n"): "%0A"}
_IN_PROPERTY = _IN_MESSAGE | {ord(":"): "%3A", ord(","): "%2C"}


def annotations(result: Result, *, blocking: bool) -> list[str]:
    """The heaviest come first, since GitHub shows only ten of each level."""
    serious, minor = ("error", "warning") if blocking else ("warning", "notice")
    commands = []
    for grade in result.grades:
        for item, verdict in unmet(result.rubric, grade) if result.rubric else ():
            place = located(grade.patch, verdict)
            commands.append(
                annotation(
                    serious if item.weight == MUST_HAVE else minor,
                    f"{one_line(item.description, 1000)}\nUnmet: {one_line(verdict.evidence, 2000)}",
                    file=place.path,
                    line=str(place.line),
                    title=f"patchjury {item.id} ({wording.WEIGHTS[item.weight]})",
                )
            )
    return commands


def annotation(level: str, message: str, **properties: str) -> str:
    fields = ",".join(f"{name}={printable(value).translate(_IN_PROPERTY)}" for name, value in properties.items())
    return f"::{level} {fields}::{printable(message).translate(_IN_MESSAGE)}"
