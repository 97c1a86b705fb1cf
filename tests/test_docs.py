"""The manual's links lead somewhere, and it covers the command line."""

import re
from pathlib import Path

import click

from patchjury.cli import patchjury

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")
        elif not command.hidden:
            yield prefix + name, command


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    links = [
        (page.parent / (path or page.name), anchor)
        for page in PAGES
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]

    assert [
        (path, anchor) for path, anchor in links if not path.exists() or (anchor and anchor not in anchors(path))
    ] == []


def test_every_command_and_option_is_in_the_manual():
    listed = re.findall(r"^\| `([a-z ]+)` \|", (ROOT / "docs/commands.md").read_text(), re.MULTILINE)
    mentioned = set(re.findall(r"--[a-z-]+", "".join(page.read_text() for page in PAGES)))
    options = {
        name for _, command in commands(patchjury) for each in command.params for name in each.opts if name[:2] == "--"
    }

    assert sorted(listed) == sorted(name for name, _ in commands(patchjury))
    assert options - mentioned == set()
