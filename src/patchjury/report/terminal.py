"""A result for a person at a terminal, or in a log."""

import shlex
import textwrap
from collections.abc import Iterable
from pathlib import Path

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from patchjury.core.grade import unmet
from patchjury.core.result import Attempt, Result
from patchjury.core.rubric import MUST_HAVE, Rubric
from patchjury.core.text import printable
from patchjury.core.transcript import Entry, as_log
from patchjury.report import wording
from patchjury.report.findings import judged, notes_on, untested

_LOSERS_EXPLAINED = 8
_LOG_STYLES = {"THOUGHT": "bold cyan", "ACTION": "bold yellow", "OBSERVATION": "bold green"}


class Terminal:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False)
        if not self._console.is_terminal:
            self._console.width = 160

    def result(self, result: Result, root: Path | None = None) -> None:
        """`root` is the repository's, for the command that applies the patch."""
        if result.attempts:
            self._console.print(self._table(result))
        winner = result.winner
        if winner and (result.run or result.attempts[1:]):
            self._say(f"\nBest: {winner.title} ({wording.standing(winner)}). {result.reason}", "bold")
        elif not winner and not result.error:
            self._say("\nThere is no patch: nothing was changed.", "bold")
        if not result.run and len(result.attempts) == 1:
            self._strengths(result.attempts[0], result.rubric)
        if winner:
            self._details(winner, result.rubric, everything=True)
        others = [attempt for attempt in result.attempts if not winner or attempt.id != winner.id]
        for attempt in others[:_LOSERS_EXPLAINED] if result.run else others:
            self._details(attempt, result.rubric, everything=not result.run)
        if not result.run:
            self._say(f"\n{wording.outcome(result)}.", "bold green" if result.accepted else "bold red")
        self._say(f"\nCost: {wording.cost(result.usage)}")
        if result.run:
            self._next_steps(result, result.run, root)

    def gradebook(self, result: Result, out: Path) -> None:
        self._console.print(self._table(result))
        for attempt in result.attempts:
            if attempt.grade and not attempt.grade.verdicts:
                self._details(attempt, result.rubric, everything=True)
        self._say(f"\nCost: {wording.cost(result.usage)}")
        for label, name in (("Gradebook", "gradebook.csv"), ("Feedback", "feedback"), ("Report", "report.html")):
            self._command(f"{label}:", str(out / name))

    def log(self, title: str, entries: Iterable[Entry]) -> None:
        self._say(f"=== {title}", "bold")
        for heading, text in as_log(entries):
            self._say(f"\n{heading}", _LOG_STYLES.get(heading, "bold"))
            self._say(text)

    def _table(self, result: Result) -> Table:
        axes = list(result.rubric.by_axis()) if result.rubric else []
        table = Table(box=box.SIMPLE_HEAD if self._console.is_terminal else None, show_edge=False, pad_edge=False)
        table.add_column("patch", overflow="fold")
        for heading in ("score", *map(wording.axis, axes), "lines"):
            table.add_column(Text(printable(heading)), justify="right")
        table.add_column("result")
        for attempt in result.attempts:
            by_axis = attempt.grade.axes if attempt.grade else {}
            scores = [wording.score(value) for value in (attempt.score, *map(by_axis.get, axes))]
            cells = (attempt.title, *scores, str(attempt.patch.size), wording.standing(attempt))
            won = result.winner and attempt.id == result.winner.id
            style = ("bold green" if result.accepted else "bold") if won else ""
            table.add_row(*(Text(printable(cell)) for cell in cells), style=style)
        return table

    def _strengths(self, attempt: Attempt, rubric: Rubric | None) -> None:
        """What a lone patch meets, and which of the rubric's behaviours are left to trust."""
        if met := [(item, verdict) for item, verdict in judged(rubric, attempt.grade) if verdict.met]:
            self._say(f"\n{attempt.title} meets:", "bold")
        for item, verdict in met:
            self._say(f"{item.id} ({wording.WEIGHTS[item.weight]}): {item.description}", "green", indent=2)
            self._say(verdict.evidence_with_place, "dim", indent=4)
        if uncovered := untested(rubric, attempt.grade):
            self._say(f"\nNo test seems to cover {', '.join(item.id for item in uncovered)}.", "bold")

    def _details(self, attempt: Attempt, rubric: Rubric | None, *, everything: bool) -> None:
        """What a patch misses: all of it, or only what kept it from being accepted."""
        grade = attempt.grade
        missed = unmet(rubric, grade) if rubric and grade else []
        missed = [pair for pair in missed if everything or pair[0].weight == MUST_HAVE]
        notes = notes_on(attempt, minor=everything)
        if missed or notes:
            self._say(f"\n{attempt.title}{' misses' if missed else ''}:", "bold")
        for item, verdict in missed:
            style = "red" if item.weight == MUST_HAVE else "yellow"
            self._say(f"{item.id} ({wording.WEIGHTS[item.weight]}): {item.description}", style, indent=2)
            self._say(verdict.evidence_with_place, indent=4)
        for note in notes:
            self._say(note, indent=2)

    def _next_steps(self, result: Result, run: Path, root: Path | None) -> None:
        if result.applied:
            self._command("Applied to", str(root or result.repo))
        elif result.winner and result.winner.patch_path:
            command = ["git", "-C", str(root or result.repo), "apply", str(result.winner.patch_path)]
            self._command("Apply it:" if result.accepted else "Not accepted. To apply it anyway:", shlex.join(command))
        self._command("Read the logs:", shlex.join(["patchjury", "view", str(run)]))
        if any(a.needs_resume for a in result.attempts):
            self._command("Go on with what is unfinished:", shlex.join(["patchjury", "resume", str(run)]))

    def _command(self, label: str, command: str) -> None:
        self._console.print(printable(f"{label} {command}"), soft_wrap=True)

    def _say(self, text: str, style: str = "", indent: int = 0) -> None:
        text = printable(text).rstrip()
        if self._console.is_terminal:
            self._console.print(Padding(Text(text, style), (0, 0, 0, indent), expand=False))
        else:
            print(textwrap.indent(text, " " * indent), file=self._console.file)
