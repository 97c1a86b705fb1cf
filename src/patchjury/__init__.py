"""Fix an issue several times over in sandboxes, and pick the best patch with a rubric."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from patchjury.api import *  # noqa: F403
else:
    # Loading on first use lets `patchjury --help` answer at once.
    def __getattr__(name):
        if name == "__all__" or not name.startswith("_"):
            api = import_module("patchjury.api")
            if name in ("__all__", *api.__all__):
                return getattr(api, name)
        raise AttributeError(f"module 'patchjury' has no attribute {name!r}")

    def __dir__():
        return __getattr__("__all__")
