"""The options that write a result to files: one for each module of `report.formats`."""

import os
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
        given = (each for value in chosen.values() for each in (value if isinstance(value, tuple) else [value]))
        others = {os.path.realpath(each) for each in given if isinstance(each, str | Path) and os.path.isfile(each)}
        if taken := [path for path in reports.values() if os.path.realpath(path) in others]:
            raise click.UsageError(f"A report would overwrite {taken[0]}, which this command also uses.")
        check_writable(*reports.values())
        command(reports=reports, **chosen)

    options = (
        click.option(f"--{name}", type=PATH, metavar="FILE", help=f"Write the {name} report.") for name in FORMATS
    )
    return group(*options)(with_reports)
