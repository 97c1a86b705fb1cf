from pathlib import Path
from typing import Any

import click

from patchjury.cli import options
from patchjury.cli.reports import Reports, report_options


@click.command("demo")
@click.option("--replay", is_flag=True, help="Use the recording even if a model is configured.")
@click.option("--out", type=options.PATH, metavar="DIR", help="The run folder: new or empty.")
@options.group(options.sandbox, options.models, options.as_json)
@report_options
def command(replay: bool, out: Path | None, as_json: bool, reports: Reports, **chosen: Any) -> None:
    """Run `solve` on a small repository with a subtle bug.

    With no model configured it replays a model's recorded answers. Everything else still runs for real.
    """
    from patchjury.cli.running import finish, run_to_result
    from patchjury.demo import run_demo

    settings = options.settings_from(chosen)
    finish(run_to_result(lambda listener: run_demo(settings, out, replay, listener)), as_json, reports)
