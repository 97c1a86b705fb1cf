"""Markdown for a pull request's comment, a job's summary or a student."""

import re
from collections.abc import Iterator

from patchjury.core.grade import Verdict
from patchjury.core.result import Attempt, Result
from patchjury.core.rubric import MUST_HAVE, RubricItem
from patchjury.core.text import one_line, plural, printable
from patchjury.report import wording
from patchjury.report.findings import cited, covering_test, judged, notes_on, subjects, untested

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_MARKUP = re.compile(r"[\\`*\[\]~|$]|(?<![^\W_])_|_(?![^\W_])")
# GitHub and GitLab find mentions, references and links after rendering, so no escape stops them.
_LINKED = re.compile(r"@|[#!](?=\d)|:(?=//)|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)
_CUT = "The rest is cut for length. The HTML report has all of it.\n"
_OPEN, _CLOSE = "<details>", "</details>"


def render(result: Result, limit: int | None = None, remark: str = "") -> str:
    """At most `limit` bytes, cut between lines. What matters most comes first."""
    kept, size, folded = list[str](), len(f"\n{_CLOSE}\n\n{_CUT}"), False
    for line in _lines(result, remark):
        size += len(line.encode()) + 1
        if limit and size > limit:
            return "\n".join([*kept, "", *([_CLOSE, ""] if folded else []), _CUT])
        kept.append(line)
        folded = line.startswith(_OPEN) or (folded and line != _CLOSE)
    return "\n".join(kept)


def inert(text: str, limit: int = 2000) -> str:
    """Anyone's words as one line that links, mentions and formats nothing, but for `code`.

    It must not start a line, where a dash would open a list and a slash is a command to GitLab.
    """
    pieces = re.split(r"`([^`]+)`", printable(one_line(text, limit)))
    return "".join(_code(piece) if index % 2 else _escaped(piece) for index, piece in enumerate(pieces))


def _escaped(text: str) -> str:
    return _LINKED.sub(r"\g<0>&#8203;", _MARKUP.sub(r"\\\g<0>", text.translate(_ENTITIES)))


def _code(text: str) -> str:
    return f"<code>{_escaped(text)}</code>" if re.search(r"[<@|`]", text) else f"`{text}`"


def _lines(result: Result, remark: str) -> Iterator[str]:
    yield from (f"## patchjury: {wording.outcome(result)}", "", f"**Task:** {inert(result.issue.title, 200)}", "")
    if remark:
        yield from (inert(remark), "")
    if result.error:
        yield from (f"**Error:** {inert(result.error)}", "")
    if result.attempts[1:]:
        yield from ("| Patch | Score | Result |", "|---|--:|---|")
        yield from (f"| {inert(a.title)} | {wording.score(a.score)} | {wording.standing(a)} |" for a in result.attempts)
        yield ""
        if result.winner:
            yield from (f"**Best:** {inert(result.winner.title)}. {inert(result.reason)}", "")
    for attempt in subjects(result):
        yield from _candidate(result, attempt)
    if result.usage:
        yield from (f"<sub>Cost: {wording.cost(result.usage)}</sub>", "")


def _candidate(result: Result, attempt: Attempt) -> Iterator[str]:
    grade, pairs = attempt.grade, judged(result.rubric, attempt.grade)
    yield from (f"### {inert(attempt.title)}", "")
    if grade and grade.score is not None:
        axes = "".join(f" · {inert(wording.axis(axis))} {wording.score(score)}" for axis, score in grade.axes.items())
        yield from (f"**Score {wording.score(grade.score)}**{axes}", "")
    notes = [note for note in notes_on(attempt) if note not in (result.error or "")]
    yield from _section("Notes", [f"- ℹ️ {inert(note)}" for note in notes])
    missed = sorted((pair for pair in pairs if not pair[1].met), key=lambda pair: -pair[0].weight)
    yield from _section("Unmet", [_verdict(attempt, *pair) for pair in missed])
    uncovered = [f"- {_item(item)}" for item in untested(result.rubric, grade)]
    yield from _folded(f"{plural(len(uncovered), 'behaviour')} that no test seems to cover", uncovered)
    met = [_verdict(attempt, *pair) for pair in pairs if pair[1].met]
    yield from _folded(f"{plural(len(met), 'item')} met", met)


def _section(heading: str, lines: list[str]) -> list[str]:
    return [f"#### {heading}", "", *lines, ""] if lines else []


def _folded(summary: str, lines: list[str]) -> list[str]:
    return [f"{_OPEN}<summary>{summary}</summary>", "", *lines, "", _CLOSE, ""] if lines else []


def _item(item: RubricItem) -> str:
    return f"**{inert(item.id)}** ({wording.WEIGHTS[item.weight]}): {inert(item.description)}"


def _verdict(attempt: Attempt, item: RubricItem, verdict: Verdict) -> str:
    mark = "✅" if verdict.met else "❌" if item.weight == MUST_HAVE else "⚠️"
    place, test = cited(attempt.patch, verdict), covering_test(verdict)
    where = f" ({_code(printable(one_line(str(place), 300)))})" if place else ""
    covered = f" Test: {inert(test, 300)}" if test else ""
    return f"- {mark} {_item(item)}<br>↳ {inert(verdict.evidence)}{where}{covered}"
