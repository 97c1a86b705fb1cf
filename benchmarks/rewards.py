"""How fast one process grades distinct patches, and whether its memory grows. The scripted judge has its own process.

python benchmarks/rewards.py
python benchmarks/rewards.py --tasks tasks.jsonl --candidates graded.jsonl --rubrics rubrics.jsonl [--repos DIR]
"""

import argparse
import itertools
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from helpers import ISSUE, fix_diff
from scripted import ModelServer, rubric_data

from patchjury import Rubric
from patchjury.bench.rubric_sets import load_rubric_set
from patchjury.bench.tasks import load_candidates, load_tasks
from patchjury.integrations.trl import RubricReward

COLUMNS = ("instance_id", "problem_statement", "repo", "base_commit")


def serve(pipe):
    with ModelServer(keep=False) as server:
        served = itertools.count()
        server.intercept = lambda request: next(served) and None
        pipe.send(server.url)
        pipe.recv()
        pipe.send(next(served))


def material(arguments):
    """The rubrics, and rows with their diffs, task by task."""
    if not arguments.tasks:
        rubrics = {f"task-{number}": Rubric.from_dict(rubric_data()) for number in range(100)}
        rows = ({"instance_id": name, "problem_statement": f"{ISSUE} ({name})"} for name in rubrics)
        return rubrics, [(row, fix_diff()) for row in rows for _ in range(8)]
    rubrics, tasks = load_rubric_set(arguments.rubrics), load_tasks(arguments.tasks)
    known = [each for each in load_candidates(arguments.candidates) if each.task_id in rubrics and each.diff]
    return rubrics, [(tasks[each.task_id].row, each.patch().text) for each in sorted(known, key=lambda c: c.task_id)]


def distinct(samples):
    """Each diff also adds a file of its own, so no cache can answer."""
    for number, (row, diff) in enumerate(itertools.cycle(samples)):
        header = "diff --git a/serial.txt b/serial.txt\nnew file mode 100644\n--- /dev/null\n+++ b/serial.txt\n"
        yield row, f"{diff}{header}@@ -0,0 +1 @@\n+{number}\n"


def cpu_seconds():
    """With that of the git processes that have ended."""
    return sum(os.times()[:4])


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--patches", type=int, default=10_000)
    parser.add_argument("--batch", type=int, default=500)
    parser.add_argument("--parallel", type=int, default=16)
    parser.add_argument("--no-cache", action="store_true")
    for name in ("--tasks", "--candidates", "--rubrics", "--repos"):
        parser.add_argument(name)
    arguments = parser.parse_args()
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=[theirs], daemon=True).start()
    rubrics, samples = material(arguments)
    stream = distinct(samples)
    options = {"model": "scripted", "base_url": ours.recv(), "cache": not arguments.no_cache}
    reward = RubricReward(rubrics, arguments.repos, parallel=arguments.parallel, **options)

    def grade(count):
        rows, diffs = zip(*itertools.islice(stream, count), strict=True)
        scores = reward([""] * count, diffs, **{name: [row.get(name) for row in rows] for name in COLUMNS})
        assert None not in scores

    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        # The first call loads the provider's library.
        grade(1)
        done, started, cpu = 0, time.perf_counter(), cpu_seconds()
        while done < arguments.patches:
            grade(count := min(arguments.batch, arguments.patches - done))
            done += count
            if done * 5 // arguments.patches > (done - count) * 5 // arguments.patches:
                print(f"{done:>9,} patches: {peak_megabytes():.1f} MB at the peak")
        seconds, cpu = time.perf_counter() - started, cpu_seconds() - cpu
    ours.send("stop")
    print(
        f"{done / seconds:.0f} patches a second; {cpu / done * 1000:.2f} ms of CPU each; {ours.recv() - 1:,} requests"
    )


if __name__ == "__main__":
    main()
