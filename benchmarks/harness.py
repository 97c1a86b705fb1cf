"""What the benchmarks share: the tests' scripted model, and a stopwatch around one process."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))


@dataclass(frozen=True)
class Timing:
    started: float
    seconds: float
    cpu_seconds: float
    """Of the process and of the children that it waited for."""
    peak_mb: float


def timed(*argv, env=None, cwd=None, statuses=(0,)):
    """Run a program with empty caches, and fail unless it exits as expected."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
        places = {"XDG_CACHE_HOME": f"{scratch}/cache", "XDG_STATE_HOME": f"{scratch}/state"}
        # A child's peak memory starts from its parent's, so a small program stands between us.
        argv = ["/usr/bin/time", "--format", "%U %S %M", "--output", f"{scratch}/usage", *map(str, argv)]
        started = time.monotonic()
        done = subprocess.run(
            argv, env=os.environ | places | (env or {}), cwd=cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        seconds = time.monotonic() - started
        if done.returncode not in statuses:
            log.seek(0)
            sys.exit(f"{argv[5:9]} exited with {done.returncode}:\n{log.read()[-3000:].decode()}")
        user, system, kilobytes = Path(scratch, "usage").read_text().split()[-3:]
    return Timing(started, seconds, float(user) + float(system), int(kilobytes) / 1000)


def best(repeats, *argv, **options):
    return min((timed(*argv, **options) for _ in range(repeats)), key=lambda timing: timing.seconds)


def megabytes_in(folder):
    return int(subprocess.run(["du", "-sk", folder], capture_output=True, text=True).stdout.split()[0]) * 1024 / 1e6


@contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory(prefix="patchjury-benchmark-") as name:
        yield Path(name)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
