"""What a grade says about a patch, in the terms that every report needs."""

import posixpath
from dataclasses import dataclass

from patchjury.core.grade import Grade, Verdict
from patchjury.core.patch import FileChange, Patch
from patchjury.core.result import Attempt, Result
from patchjury.core.rubric import Rubric, RubricItem

# These axes describe the patch itself, which no test could exercise.
_NOT_BEHAVIOUR = ("file_change", "integrity")
_NO_TEST = ("", "none", "null", "n/a", "no", "-")


@dataclass(frozen=True, slots=True)
class Place:
    path: str
    line: int | None

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


def judged(rubric: Rubric | None, grade: Grade | None) -> list[tuple[RubricItem, Verdict]]:
    verdicts = {verdict.id: verdict for verdict in grade.verdicts} if grade else {}
    return [(item, verdicts[item.id]) for item in (rubric.items if rubric else ()) if item.id in verdicts]


def covering_test(verdict: Verdict) -> str | None:
    return None if (verdict.test or "").strip(" .").lower() in _NO_TEST else verdict.test


def untested(rubric: Rubric | None, grade: Grade | None) -> list[RubricItem]:
    """The behaviours for which the judge could name no test, old or new."""
    pairs = judged(rubric, grade)
    return [item for item, verdict in pairs if item.axis not in _NOT_BEHAVIOUR and not covering_test(verdict)]


def notes_on(attempt: Attempt, *, minor: bool = True) -> list[str]:
    """All that there is to say of a candidate besides its verdicts."""
    grade = attempt.grade
    notes = [*filter(None, [attempt.error]), *(grade.notes if grade else ())]
    if minor and grade and (wavered := [verdict.id for verdict in grade.verdicts if verdict.wavered]):
        notes.append(f"The judge wavered on {', '.join(wavered)}.")
    if minor and attempt.left_out:
        notes.append(f"By-products left out of the patch: {', '.join(attempt.left_out)}")
    return notes


def subjects(result: Result) -> tuple[Attempt, ...]:
    """The candidates that a check is about. In a run, the losers' faults are nobody's to mend."""
    return (result.winner,) if result.run and result.winner else result.attempts


def cited(patch: Patch, verdict: Verdict) -> Place | None:
    """Where the judge points, which may be outside the diff but never outside the repository."""
    name = posixpath.normpath((verdict.file or "").strip(" `"))
    matches = [f for f in patch.files if f.path == name] or [
        f for f in patch.files if name.endswith(f"/{f.path}") or f.path.endswith(f"/{name}")
    ]
    if matches:
        return Place(matches[0].path, verdict.line)
    if name == "." or name.startswith(("/", "..")) or not name.isprintable():
        return None
    return Place(name, verdict.line)


def located(patch: Patch, verdict: Verdict) -> Place:
    """For formats that need a file and a line: what the judge left out is the start of the change."""
    first = next((file for file in patch.files if file.new_path), patch.files[0])
    place = cited(patch, verdict) or Place(first.path, None)
    return Place(place.path, place.line or next((_first_change(f) for f in patch.files if f.path == place.path), 1))


def _first_change(file: FileChange) -> int:
    if not file.hunks:
        return 1
    context = next((count for count, (mark, *_) in enumerate(file.hunks[0].lines()) if mark != " "), 0)
    return max(1, file.hunks[0].new_start + context)
