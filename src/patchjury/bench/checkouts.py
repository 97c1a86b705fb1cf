"""A work tree at a task's base commit, whose repository holds nothing later."""

import asyncio
import os
import re
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path

from patchjury.core.errors import SetupError
from patchjury.core.process import complaint, execute
from patchjury.store.files import locked, remove_tree
from patchjury.workspace.git import Git
from patchjury.workspace.repository import SUBMODULE_MODE
from patchjury.workspace.snapshot import HISTORY_COMMITS

IMAGE_FOLDER = "/testbed"


async def made_once(folder: Path, make: Callable[[], Awaitable[None]]) -> None:
    """Fill a folder of the cache, unless another job has. It is made in place, since installs record their path."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    done = folder / ".complete"
    while not done.exists():
        with locked(folder.with_name(f"{folder.name}.lock")) as ours:
            if ours and not done.exists():
                await asyncio.to_thread(remove_tree, folder)
                folder.mkdir()
                await make()
                done.touch()
                return
        await asyncio.sleep(0.2)


async def check_out(clone: Path, commit: str, folder: Path) -> None:
    await _fetch(clone, commit, folder)
    await Git.private(folder)("reset", "--quiet", "--hard", commit)


async def submodules(folder: Path) -> list[tuple[str, str, str]]:
    """The path, the OWNER/NAME and the commit of each."""
    git, found = Git.private(folder), []
    listing = await git.attempt("config", "--null", "--file", ".gitmodules", "--list")
    declared = dict(entry.partition("\n")[::2] for entry in os.fsdecode(listing.stdout).split("\0"))
    urls = {path: declared.get(key.removesuffix("path") + "url", "") for key, path in declared.items()}
    for entry in await git.fields("ls-files", "-z", "--stage") if listing.stdout else []:
        mode, commit, _, path = entry.split(maxsplit=3)
        if mode == SUBMODULE_MODE and (repo := re.search(r"(\w[\w.-]*/\w[\w.-]*?)(\.git)?/?$", urls.get(path, ""))):
            found.append((path, repo[1], commit))
    return found


async def check_out_submodule(clone: Path, commit: str, folder: Path, path: str) -> None:
    await check_out(clone, commit, folder / path)
    await Git.private(folder)("submodule", "--quiet", "init", "--", path)


async def copy_from_image(engine: str, image: str, commit: str, folder: Path) -> None:
    """The image's work tree, with all that was built in it, and without its history of the future."""
    name, history = f"patchjury-copy-{secrets.token_hex(6)}", folder.with_name("history.git")
    try:
        for step in (("create", "--name", name, "--", image, "true"), ("cp", f"{name}:{IMAGE_FOLDER}", str(folder))):
            if (result := await execute(engine, *step)).returncode:
                raise SetupError(f"Cannot copy {IMAGE_FOLDER} from the image {image}: {complaint(result)}")
    finally:
        await execute(engine, "rm", "--force", name)
    if not (folder / ".git").is_dir():
        raise SetupError(f"{IMAGE_FOLDER} in the image {image} is not a git repository.")
    (folder / ".git").rename(history)
    await _fetch(history, commit, folder)
    await Git.private(folder)("reset", "--quiet", "--mixed", commit)
    await asyncio.to_thread(remove_tree, history)


async def _fetch(clone: Path, commit: str, folder: Path) -> None:
    """A fetch copies only what the commit reaches. A local clone would share every object."""
    folder.mkdir(exist_ok=True)
    await Git.private(folder)("init", "--quiet", "--template=", "--initial-branch=main")
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", f"--depth={HISTORY_COMMITS}")
    await Git(folder)("-c", "protocol.version=2", "fetch", *options, "--end-of-options", clone.as_uri(), commit)
