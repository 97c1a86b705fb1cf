"""SARIF 2.1.0: a rule for each item, and a located result for each one that is unmet."""

import json
import os
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from patchjury.core.grade import Verdict
from patchjury.core.result import Attempt, Result
from patchjury.core.rubric import RubricItem
from patchjury.core.text import digest, one_line, printable
from patchjury.report import wording
from patchjury.report.findings import judged, located, notes_on, subjects

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {1: "note", 2: "warning", 3: "error"}
_MAX_DESCRIPTION = 1024


def render(result: Result) -> str:
    attempts = subjects(result)
    rules = [_rule(item) for item in result.rubric.items] if result.rubric else []
    notes = [("error", result.error)] if result.error else []
    notes += [("warning", f"{attempt.title}: {note}") for attempt in attempts for note in notes_on(attempt)]
    run = {
        "tool": {"driver": {"name": "patchjury", "version": version("patchjury"), "rules": rules}},
        "invocations": [
            {
                "executionSuccessful": not result.error,
                "toolExecutionNotifications": [{"level": level, "message": _message(text)} for level, text in notes],
            }
        ],
        "results": [
            _result(attempt, item, verdict)
            for attempt in attempts
            for item, verdict in judged(result.rubric, attempt.grade)
            if not verdict.met
        ],
    }
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _rule(item: RubricItem) -> dict[str, Any]:
    return {
        "id": item.id,
        "shortDescription": _message(item.description, 200),
        "fullDescription": _message(item.description, _MAX_DESCRIPTION),
        "help": _message(f"{wording.WEIGHTS[item.weight].capitalize()}: {item.description}"),
        "defaultConfiguration": {"level": _LEVELS[item.weight]},
        "properties": {"tags": [item.axis], "weight": item.weight},
    }


def _result(attempt: Attempt, item: RubricItem, verdict: Verdict) -> dict[str, Any]:
    place = located(attempt.patch, verdict)
    location = {
        "artifactLocation": {"uri": quote(os.fsencode(place.path))},
        "region": {"startLine": place.line, "endLine": place.line},
    }
    return {
        "ruleId": item.id,
        "level": _LEVELS[item.weight],
        "message": _message(f"Unmet: {item.description} {verdict.evidence}"),
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {"rubricItem/v1": digest(item.id, item.description)},
        "properties": {"patch": attempt.title},
    }


def _message(text: str, limit: int = 4000) -> dict[str, str]:
    """Even in plain text, SARIF reads `{0}` as a placeholder and `[a](b)` as a link."""
    plain = printable(one_line(text, limit)).replace("](", "] (").replace("{", "{{").replace("}", "}}")
    return {"text": plain if len(plain) <= limit else f"{plain[: limit - 1].rstrip('{}')}…"}
