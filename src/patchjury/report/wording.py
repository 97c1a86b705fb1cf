"""Phrases that every report shares."""

from collections.abc import Mapping

from patchjury.core.result import Attempt, Result
from patchjury.core.transcript import Usage, total

WEIGHTS = {1: "nice to have", 2: "important", 3: "must have"}


def money(usd: float | None) -> str:
    return "unknown" if usd is None else f"${usd:.2f}" if usd >= 0.1 or not usd else f"${usd:.3f}"


def score(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}"


def axis(name: str) -> str:
    return name.replace("_", " ")


def standing(attempt: Attempt) -> str:
    """A candidate's outcome in a few words."""
    grade = attempt.grade
    if grade:
        words = ["ungraded" if grade.ungraded else "accepted" if grade.accepted else "rejected"]
        words = ["unverified"] if grade.accepted and grade.score is None else words
    else:
        words = [] if attempt.patch else ["no change"]
    if attempt.repaired:
        words.append("repaired")
    if attempt.status not in ("finished", "given"):
        words.append(attempt.status.replace("_", " "))
    return ", ".join(words) or attempt.status


def outcome(result: Result) -> str:
    """The whole job's, as a heading."""
    alone = not result.run and len(result.attempts) == 1
    if result.error or (alone and all(grade.ungraded for grade in result.grades)):
        return "Not reviewed" if alone else "Not finished"
    if alone:
        return "Accepted" if result.accepted else "Not accepted"
    if not result.run:
        return f"{sum(grade.accepted for grade in result.grades):,} of {len(result.attempts):,} accepted"
    if result.accepted and result.winner and result.winner.score is None:
        return "Unverified"
    return "Accepted" if result.accepted else "Not accepted"


def cost(usage: Mapping[str, Usage]) -> str:
    whole = total(usage.values())
    tokens = f"{whole.requests:,} requests, {whole.input_tokens:,} tokens in, {whole.output_tokens:,} out"
    if whole.cost_usd is None:
        return f"unknown (no price for the model); {tokens}"
    split = ", ".join(f"{role} {money(spent.cost_usd)}" for role, spent in usage.items())
    return f"{money(whole.cost_usd)}{f' ({split})' if whole.cost_usd else ''}; {tokens}"
