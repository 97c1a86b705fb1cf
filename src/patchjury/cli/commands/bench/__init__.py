import click

from patchjury.cli.options import add_commands


@click.group("bench")
def command() -> None:
    """Run, grade and compare on SWE-bench, or on tasks mined from a repository's history."""


add_commands(command, __name__)
