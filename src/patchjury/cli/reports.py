"""The options that write a result to files: one for each module of `report.formats`."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from patchjury.cli.options import PATH, group
from patchjury.report.formats import FORMATS

Reports = dict[str, Path]
"""Where to write, by format."""


def report_options(command: Callable[..., None]) -> Callable[..., None]:
    """Hand the chosen files to the command as `reports`, having checked that they can be written."""

    @wraps(command)
    def with_reports(**chosen: Any) -> None:
        from patchjury.cli.running import check_writable

        reports = {name: path for name in FORMATS if (path := chosen.pop(name))}
        if len({path.resolve() for path in reports.values()}) < len(reports):
            raise click.UsageError("Give each report a file of its own.")
        check_writable(*reports.values())
        command(reports=reports, **chosen)

    options = (
        click.option(f"--{name}", type=PATH, metavar="FILE", help=f"Write the {name} report.") for name in FORMATS
    )
    return group(*options)(with_reports)
