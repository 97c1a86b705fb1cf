"""The Python of a task's pins, with the packages that conda gave it. Tasks with equal pins share one."""

import json
import os
import re
import shutil
from pathlib import Path

from patchjury.bench.checkouts import made_once
from patchjury.bench.pins import Pins
from patchjury.bench.rows import extra
from patchjury.core.errors import SetupError
from patchjury.core.process import complaint, execute
from patchjury.core.text import digest
from patchjury.store.files import cache_root, write_json

_SOLVES = 8
# The solver draws its complaint as a tree, whose outermost branches are our own specifications.
_REFUSED = re.compile(r"^ {4}[├└]─ ([\w.-]+) .*(?:does not exist|not installable|no viable options)", re.MULTILINE)


def environments_root() -> Path:
    return cache_root() / "environments"


def uv_program() -> Path:
    return Path(shutil.which("uv") or extra("uv").find_uv_bin()).resolve()


async def find_python(pins: Pins, project: str) -> Path:
    """From conda-forge where there is micromamba, or else an installed one of the same minor version."""
    minor = ".".join(pins.python.split(".")[:2])
    if micromamba := shutil.which("micromamba"):
        folder = environments_root() / "pythons" / digest(pins.python, pins.conda, project if pins.conda else "")
        await made_once(folder, lambda: _create(micromamba, folder / "conda", pins, minor, project))
        return folder / "conda/bin/python"
    found = await execute(uv_program(), "python", "find", "--system", "--no-project", minor)
    if found.returncode:
        raise SetupError(f"This needs Python {minor}. Install micromamba, or run `uv python install {minor}`.")
    return Path(os.fsdecode(found.stdout).strip()).resolve()


async def _create(micromamba: str, prefix: Path, pins: Pins, minor: str, project: str) -> None:
    """Each package gets its pin, else the newest version before it, else any; else it is left out."""
    choices = {name: [f"{name}<={version}", name] for name, version in pins.conda.items() if name != project}
    choices["python"] = [f"python>={minor},<={pins.python}", f"python={minor}"]
    options = ("--yes", "--quiet", "--root-prefix", environments_root() / "micromamba", "--prefix", prefix)
    for _ in range(_SOLVES):
        specs = [left[0] for left in choices.values() if left]
        result = await execute(micromamba, "create", *options, "--override-channels", "-c", "conda-forge", *specs)
        refused = {name for name in _REFUSED.findall(result.stderr.decode(errors="replace")) if choices.get(name)}
        if len(choices["python"]) == 1:
            refused.discard("python")
        if not result.returncode or not refused:
            break
        for name in refused:
            del choices[name][0]
    if result.returncode:
        raise SetupError(f"micromamba cannot install Python {pins.python} with the pins: {complaint(result)}")
    records = (json.loads(path.read_bytes()) for path in prefix.glob("conda-meta/*.json"))
    installed = {record["name"]: record["version"] for record in records}
    # A release of the project itself, brought by a package that depends on it, would hold the fix.
    if (
        project in installed
        and (removal := await execute(micromamba, "remove", *options, "--force", project)).returncode
    ):
        raise SetupError(f"micromamba cannot remove the released {project}: {complaint(removal)}")
    wanted = pins.conda | {"python": pins.python}
    departures = {n: {"pinned": v, "installed": installed.get(n)} for n, v in wanted.items() if installed.get(n) != v}
    write_json(prefix.parent / "departures.json", departures)
