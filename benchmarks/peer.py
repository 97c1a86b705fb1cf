"""patchjury against mini-swe-agent, on one scripted endpoint in one run.

python benchmarks/peer.py [FOLDER]      Installs both into FOLDER, or reuses what is there.

patchjury keeps its sandbox and its run folder. The peer runs with no sandbox, and saves its trajectory as it
does by default. Both are installed the same way, with compiled bytecode. Each figure is a median.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import megabytes_in, row, scratch_folder, timed
from helpers import make_repo
from scripted import ModelServer, Say, bash

PEER = "mini-swe-agent==2.4.6"
ROUNDS = 7
OFFLINE = {
    "MSWEA_CONFIGURED": "1",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_API_KEY": "none",
}
# As its own batch runner does: the plain agent, one thread for each attempt.
PEER_DRIVER = """import sys, tempfile
from concurrent.futures import ThreadPoolExecutor
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models import get_model
url, attempts, out = sys.argv[1], int(sys.argv[2]), tempfile.TemporaryDirectory()
config = get_config_from_spec("mini.yaml")
config["model"]["model_kwargs"] |= {"api_base": url, "timeout": 10}
def attempt(number):
    options = config["agent"] | {"output_path": f"{out.name}/{number}.json", "cost_limit": 0}
    model = get_model("openai/scripted", config["model"])
    agent = DefaultAgent(model, LocalEnvironment(**config["environment"]), **options)
    assert agent.run("Something is wrong.")["exit_status"] == "Submitted"
list(ThreadPoolExecutor(attempts).map(attempt, range(attempts)))
"""


def install(folder, requirement):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
    options = ["--python", folder, "--compile-bytecode", "--link-mode=copy", "--reinstall-package", "patchjury"]
    subprocess.run([*uv, "pip", "install", *options, requirement], check=True)
    return folder


def measure(model, launch, ending, *, may_repeat=False):
    def run(attempts, length, delay=0.0):
        arrivals = []

        def script(request):
            arrivals.append(time.monotonic())
            time.sleep(delay)
            return bash("head -c 2000 output.txt") if request.step < length else ending

        model.solver = script
        timing = launch(attempts)
        extra = len(arrivals) - attempts * (length + 1)
        assert extra == 0 or (may_repeat and extra > 0), f"{launch.__name__} made {len(arrivals)} requests"
        return timing, arrivals[0] - timing.started

    (short, first), (long, _) = run(1, 0), run(1, 100)
    return first, (long.cpu_seconds - short.cpu_seconds) * 1000 / 100, run(64, 20, 0.2)[0].seconds, long.peak_mb


def medians(rounds):
    return map(statistics.median, zip(*rounds, strict=True))


def main(folder):
    ours, theirs = install(folder / "patchjury", Path(__file__).parents[1]), install(folder / "peer", PEER)
    with ModelServer(keep=False) as model, scratch_folder() as scratch:
        repo = make_repo(
            scratch / "repo", {"output.txt": "a line of a test's output\n" * 100, "issue.md": "It is wrong."}
        )

        def launch_ours(k):
            options = ("--issue", "issue.md", "-k", k, "--parallel", k, "--verifier", "none", *model.options)
            return timed(ours / "bin/patchjury", "solve", *options, cwd=repo, statuses=[1])

        def launch_theirs(k):
            env = OFFLINE | {"MSWEA_GLOBAL_CONFIG_DIR": str(scratch / "peer")}
            return timed(theirs / "bin/python", "-c", PEER_DRIVER, model.url, k, cwd=repo, env=env)

        submit, our_rounds, their_rounds = bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"), [], []
        # In turns, so that a change in the machine's speed falls on both.
        for _ in range(ROUNDS):
            our_rounds.append(measure(model, launch_ours, Say("Done.")))
            # Under load, the peer now and then loses an answer and asks again.
            their_rounds.append(measure(model, launch_theirs, submit, may_repeat=True))
    us, peer = [*medians(our_rounds), megabytes_in(ours)], [*medians(their_rounds), megabytes_in(theirs)]
    measures = [
        ("Launch to the first request, s", 2),
        ("CPU per step, 100 steps of 2 kB, ms", 3),
        ("64 attempts × 20 steps at 200 ms, s", 3),
        ("Peak memory of one attempt, MB", 2),
        ("Installed size, MB", 3),
    ]
    row("Measure", "patchjury", "mini-swe-agent", "Ratio", "Target")
    row(*["---"] * 5)
    for (name, target), mine, other in zip(measures, us, peer, strict=True):
        row(name, f"{mine:.3g}", f"{other:.3g}", f"{other / mine:.2f}×", f"{target}×")


if __name__ == "__main__":
    with scratch_folder() as default:
        main(Path(sys.argv[1]).resolve() if sys.argv[1:] else default)
