"""The packages that only `bench` needs, which a plain install lacks."""

from importlib import import_module
from types import ModuleType

from patchjury.core.errors import SetupError


def extra(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise SetupError(f"This needs {module}, from patchjury's `bench` extra: pip install '.[bench]'") from None
