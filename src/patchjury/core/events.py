"""What a job tells its listener as it goes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from patchjury.core.result import Attempt
from patchjury.core.rubric import Rubric
from patchjury.core.transcript import Entry


@dataclass(frozen=True, slots=True)
class Note:
    text: str


@dataclass(frozen=True, slots=True)
class RunStarted:
    folder: Path


@dataclass(frozen=True, slots=True)
class Step:
    agent: str
    """Such as `attempts/2`, `author` or `judge/…`."""
    entry: Entry


@dataclass(frozen=True, slots=True)
class RubricReady:
    rubric: Rubric


@dataclass(frozen=True, slots=True)
class AttemptChanged:
    """An attempt ended, or was graded."""

    attempt: Attempt


Event = Note | RunStarted | Step | RubricReady | AttemptChanged
Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener of a caller that gave none."""
