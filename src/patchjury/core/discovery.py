"""Finding what a package's modules offer, so that a new kind of thing is one new file."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any


@cache
def offered(package: str) -> dict[str, Any]:
    """Every module's `OFFERS`, by name."""
    names = (module.name for module in pkgutil.iter_modules(import_module(package).__path__))
    return {
        key: value for name in names for key, value in getattr(import_module(f"{package}.{name}"), "OFFERS", {}).items()
    }
