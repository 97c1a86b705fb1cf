"""A student's agreement with its teacher, as text."""

from collections.abc import Mapping
from typing import Any

from patchjury.core.text import plural


def describe_agreement(figures: Mapping[str, Any]) -> str:
    rows = [
        ("Verdicts", figures["verdicts"]),
        *((f"  {axis}", row) for axis, row in figures["axes"].items()),
        ("Accepted or not", figures["accepted"]),
        ("Order of two patches", figures["order"]),
    ]
    lines = [f"{plural(figures['patches'], 'patch')} of {plural(figures['tasks'], 'task')}, graded by both."]
    if figures["patches"]:
        lines += ["", f"{'':<22}{'count':>8}{'agree':>8}{'kappa':>8}"]
        lines += [_line(name, row) for name, row in rows if row["count"]]
        lines += ["", f"Scores differ by {figures['mean_score_gap']:.3f} on average."]
    if figures["ungraded"]:
        lines.append(f"The student failed to grade {plural(figures['ungraded'], 'more patch')}.")
    if figures["unmatched"]:
        lines.append(f"The student was not asked about {plural(figures['unmatched'], 'more patch')}.")
    return "\n".join(lines)


def _line(name: str, row: Mapping[str, Any]) -> str:
    kappa = "" if row.get("kappa") is None else f"{row['kappa']:.2f}"
    return f"{name:<22}{row['count']:>8,}{row['agreement']:>8.1%}{kappa:>8}".rstrip()
