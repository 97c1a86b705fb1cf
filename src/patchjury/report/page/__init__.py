"""The HTML report. The template draws the overview; the script draws the chosen patch from embedded JSON."""

import base64
import hashlib
import json
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from patchjury.core.result import Attempt, Result
from patchjury.core.rubric import MUST_HAVE
from patchjury.core.transcript import total
from patchjury.report import wording
from patchjury.report.findings import judged
from patchjury.report.page import content

_HERE = Path(__file__).parent


def render(result: Result) -> str:
    def merit(attempt: Attempt) -> tuple[bool, float]:
        won = bool(result.winner and attempt.id == result.winner.id)
        return won, -1 if attempt.score is None else attempt.score

    # A class has no winner, and its teacher looks students up by name.
    attempts = sorted(result.attempts, key=merit, reverse=True) if result.winner else list(result.attempts)
    lead = result.winner or (attempts[0] if len(attempts) == 1 else None)
    pairs = judged(result.rubric, lead.grade) if lead else []
    axes = result.rubric.by_axis() if result.rubric else {}
    items = [item for group in axes.values() for item in group]
    return _template().render(
        result=result,
        attempts=attempts,
        lead=lead,
        axes=axes,
        items=items,
        met=[verdict.met for _, verdict in pairs],
        must_haves=[verdict.met for item, verdict in pairs if item.weight == MUST_HAVE],
        scores=sorted(attempt.score for attempt in attempts if attempt.score is not None),
        total=total(result.usage.values()),
        data=content.overview(result, attempts, items),
        logs=content.logs(result),
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["embedded"] = _embedded
    script, style = ((_HERE / name).read_text(encoding="utf-8") for name in ("page.js", "page.css"))
    fingerprint = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    fixed = {"script": Markup(script), "style": Markup(style), "script_hash": fingerprint, "wording": wording}
    return environment.get_template("page.html", globals=fixed)


def _embedded(value: object) -> Markup:
    """JSON that cannot end the element that holds it."""
    return Markup(json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"))
