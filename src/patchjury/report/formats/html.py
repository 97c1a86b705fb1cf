"""One page that works offline: every patch against every item, with evidence, diffs and logs."""

from patchjury.report.page import render

__all__ = ["render"]
