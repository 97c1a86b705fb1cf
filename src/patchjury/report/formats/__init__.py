"""Each module here is one format. It defines `render(result) -> str`, and its name becomes an option."""

import pkgutil
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from patchjury.core.result import Result

FORMATS = tuple(module.name for module in pkgutil.iter_modules(__path__))


def write_report(name: str, result: "Result", path: Path) -> None:
    text: str = import_module(f"{__name__}.{name}").render(result)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Written in place, since the path may be a device or a file that a CI runner holds open.
    path.write_bytes(text.encode(errors="replace"))
