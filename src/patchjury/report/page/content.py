"""What the page's script is given, cut to sizes that a browser opens at once."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from patchjury.core.patch import FileChange, Patch
from patchjury.core.result import Attempt, Result
from patchjury.core.rubric import RubricItem
from patchjury.core.text import clip
from patchjury.core.transcript import Entry, Observation, Prompt, as_log, role_of
from patchjury.report import wording
from patchjury.report.findings import Place, cited, covering_test, judged, notes_on, untested
from patchjury.store.run import RunFolder

FILE_LINES = 1_500
PATCH_LINES = 6_000
LINE_CHARACTERS = 1_000
ENTRY_CHARACTERS = 8_000
# Past the limits, the lines around a finding are still shown.
_AROUND = 12


def overview(result: Result, attempts: Sequence[Attempt], items: Sequence[RubricItem]) -> dict[str, Any]:
    return {
        "items": [
            {"id": i.id, "text": i.description, "weight": i.weight, "importance": wording.WEIGHTS[i.weight]}
            | {"axis": wording.axis(i.axis)}
            for i in items
        ],
        "patches": [_candidate(result, attempt, items) for attempt in attempts],
    }


def logs(result: Result) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """Each agent's, one at a time. The judge's would only repeat the verdicts."""
    if result.run:
        run = RunFolder(result.run)
        for agent in run.agents():
            if role_of(agent) != "judge":
                yield agent, [line for entry in run.trajectory(agent) for line in _log_lines(entry)]


def _log_lines(entry: Entry) -> list[dict[str, Any]]:
    lines: list[dict[str, Any]] = [
        {"kind": kind, "text": clip(text, ENTRY_CHARACTERS)} for kind, text in as_log([entry])
    ]
    if isinstance(entry, Prompt | Observation) and entry.images:
        lines[0]["images"] = [[image.name, f"data:{image.media_type};base64,{image.base64}"] for image in entry.images]
    return lines


def _candidate(result: Result, attempt: Attempt, items: Sequence[RubricItem]) -> dict[str, Any]:
    grade, pairs = attempt.grade, judged(result.rubric, attempt.grade)
    uncovered = {item.id for item in untested(result.rubric, grade)}
    places = {item.id: cited(attempt.patch, verdict) for item, verdict in pairs}
    verdicts = {
        item.id: {
            "met": verdict.met,
            "evidence": verdict.evidence,
            "place": [place.path, place.line] if (place := places[item.id]) else None,
            "test": covering_test(verdict),
            "untested": item.id in uncovered,
            "wavered": verdict.wavered,
        }
        for item, verdict in pairs
    }
    made = [attempt.source, f"{attempt.steps:,} steps", f"cost {wording.money(attempt.usage.cost_usd)}"]
    return {
        "id": attempt.id,
        "title": attempt.title,
        "standing": wording.standing(attempt),
        "accepted": attempt.accepted,
        "score": attempt.score,
        "made": "" if attempt.status == "given" else " · ".join(filter(None, made)),
        "axes": [[wording.axis(axis), score] for axis, score in grade.axes.items()] if grade else [],
        "notes": notes_on(attempt),
        "verdicts": [verdicts.get(item.id) for item in items],
        "files": list(_files(attempt.patch, [place for place in places.values() if place])),
    }


def _files(patch: Patch, places: Collection[Place]) -> Iterator[dict[str, Any]]:
    room = PATCH_LINES
    for file in patch.files:
        named = [place.line for place in places if place.line and place.path == file.path]
        wanted = {line + step for line in named for step in range(-_AROUND, _AROUND + 1)}
        rows, cut = _rows(file, min(room, FILE_LINES), wanted)
        room -= len(rows)
        yield {"path": file.path, "kind": _kind(file), "added": file.added, "removed": file.removed} | {
            "rows": rows,
            "cut": cut,
        }


def _rows(file: FileChange, room: int, wanted: Collection[int]) -> tuple[list[Any], int]:
    """Each line as mark, old number, new number and text, with None for a gap; and how many are left out."""
    rows: list[Any] = []
    cut = 0
    for hunk in file.hunks:
        follows = False
        for mark, old, new, text in hunk.lines():
            if len(rows) < room or new in wanted:
                rows += [None] if rows and not follows else []
                rows.append([mark, old, new, text if len(text) <= LINE_CHARACTERS else f"{text[:LINE_CHARACTERS]}…"])
                follows = True
            else:
                cut, follows = cut + 1, False
    return rows, cut


def _kind(file: FileChange) -> str:
    if not file.old_path or not file.new_path:
        words = ["new" if file.new_path else "deleted"]
    else:
        words = [f"from {file.old_path}"] * (file.old_path != file.new_path)
        words += [f"mode {file.new_mode}"] if file.new_mode else []
    return ", ".join(words + ["binary"] * file.binary)
