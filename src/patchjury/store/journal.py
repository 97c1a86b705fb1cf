"""A conversation, with each entry on disk before anything acts on it."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from patchjury.core.errors import InputError
from patchjury.core.transcript import Entry, Instructions


@cache
def _codec() -> TypeAdapter[Entry]:
    return TypeAdapter(Annotated[Entry, Field(discriminator="kind")])


def read_entries(path: Path) -> list[Entry]:
    """Read a journal. A last line with no end was torn by a kill, so nothing acted on it."""
    if not path.exists():
        return []
    with path.open("rb") as file:
        try:
            return [_codec().validate_json(line) for line in file if line.endswith(b"\n") and line.strip()]
        except ValidationError:
            raise InputError(f"The trajectory {path} is damaged.") from None


class Journal:
    def __init__(self, name: str, path: Path | None, listener: Callable[[Entry], None]) -> None:
        self.name = name
        self.entries = read_entries(path) if path else []
        self._path = path
        self._listener = listener
        if path and path.exists():
            with path.open("rb+") as file:
                file.truncate(file.read().rfind(b"\n") + 1)
        elif path:
            path.parent.mkdir(parents=True, exist_ok=True)

    def append(self, *entries: Entry) -> None:
        if self._path:
            with self._path.open("ab") as file:
                file.write(b"".join(_codec().dump_json(entry) + b"\n" for entry in entries))
        self.entries += entries
        for entry in entries:
            self._listener(entry)

    @property
    def context(self) -> list[Entry]:
        """What the model sees: everything from the latest instructions on."""
        for index in reversed(range(len(self.entries))):
            if isinstance(self.entries[index], Instructions):
                return self.entries[index:]
        return []
