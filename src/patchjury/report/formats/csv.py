"""CSV for a gradebook: a row for each patch, and a column for each item."""

import csv
import io
from collections.abc import Iterable, Sequence

from patchjury.core.result import Result
from patchjury.core.text import printable
from patchjury.report import wording
from patchjury.report.findings import judged, notes_on


def render(result: Result) -> str:
    items = result.rubric.items if result.rubric else ()
    rows = [["name", "score", "points", "out_of", "result", *(item.id for item in items), "notes"]]
    for attempt in result.attempts:
        earned = {item.id: item.weight * verdict.met for item, verdict in judged(result.rubric, attempt.grade)}
        # An ungraded patch has empty cells, which no gradebook takes for a 0.
        score = "" if attempt.score is None else f"{attempt.score:.4f}"
        points = [str(sum(earned.values())) if score else "", str(sum(item.weight for item in items))]
        rows.append(
            [
                attempt.title,
                score,
                *(points if items else ["", ""]),
                wording.standing(attempt),
                *(str(earned.get(item.id, "")) for item in items),
                " ".join(notes_on(attempt)),
            ]
        )
    return spreadsheet(rows)


def spreadsheet(rows: Iterable[Sequence[str]]) -> str:
    # Excel needs the byte order mark to read names as UTF-8.
    (text := io.StringIO()).write("\ufeff")
    # Quotes keep a cell whole in the locales where a spreadsheet splits at semicolons.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
