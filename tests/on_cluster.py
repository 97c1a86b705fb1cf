"""Checks on a real cluster of two nodes. test_ray.py runs them, in their order, inside a network namespace."""

import fcntl
import json
import re
import secrets
import socket
import struct
import sys
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest
from helpers import BUGGY, ISSUE, fix_diff, git, make_repo, run_cli, wait_until
from scripted import Say, call, judge_by_marks, rubric_data

if socket.if_nameindex() != [(1, "lo")]:
    pytest.skip("Ray must not be started where it can reach a network", allow_module_level=True)

ADDRESS = "127.0.0.1:6379"
TASKS = [f"calc-{number}" for number in range(1, 7)]
SET_INTERFACE_FLAGS, UP = 0x8914, 1
RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_initial_delay_ms": "0",
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Each node has its own home and model key, and sees an empty folder in place of the driver's."""
    with socket.socket() as control:
        fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    private, nodes = tmp_path_factory.mktemp("driver"), {}
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', private]
    start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--num-cpus=1"]
    start += ["--node-ip-address=127.0.0.1", "--object-store-memory=100000000"]
    # The path of a socket is limited to about 100 bytes.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        head = ["--head", "--port=6379", "--include-dashboard=false", "--disable-usage-stats", f"--temp-dir={scratch}"]
        for name, role in (("head", head), ("worker", [f"--address={ADDRESS}"])):
            home = tmp_path_factory.mktemp(name)
            own = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(home), "PATCHJURY_API_KEY": name}
            with (log := home / "log").open("w") as file:
                command = [*hidden, *start, *role]
                nodes[name] = psutil.Popen(command, env=RAY | own | {"PYTHONUNBUFFERED": "1"}, stdout=file, stderr=file)
            wait_until(lambda log=log, node=nodes[name]: "runtime started" in log.read_text() or node.poll(), 200)
            assert nodes[name].poll() is None, log.read_text()
        yield SimpleNamespace(private=private, nodes=nodes)
        for node in nodes.values():
            kill(node)


def kill(node):
    if node.poll() is None:
        for process in [node, *node.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture
def select(cluster, model, tmp_path):
    """Run `bench select` with inputs and outputs that only the driver can see."""
    repo = make_repo(tmp_path / "repos/calc", {"calc.py": BUGGY})
    (folder := cluster.private / tmp_path.name / "prompts").mkdir(parents=True)
    (folder / "judge.md").write_text("Judge in our own way.")
    base = {"repo": "acme/calc", "base_commit": git(repo, "rev-parse", "HEAD").strip()}
    tasks = [base | {"instance_id": name, "problem_statement": f"{ISSUE} See {name}."} for name in TASKS]
    marks = [("", True), ("# unmet: SA1", False), ("# unmet: R1", True)]
    candidates = [
        {"instance_id": name, "model_patch": fix_diff(mark), "resolved": right != (name == "calc-2")}
        for name in TASKS
        for mark, right in marks
    ]
    inputs = ["--repos", repo.parent, "--prompts", folder, "--verifier", "rubric", "--no-cache"]
    for name, rows in (("tasks", tasks), ("candidates", candidates)):
        (path := folder.parent / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        inputs += [f"--{name}", path]

    def run(name, *more):
        out, priced = folder.parent / name, ["--base-url", model.url, "--model", "gpt-6.2-sol"]
        return run_cli("bench", "select", *inputs, *priced, "--out", out, "--json", *more, env=RAY), out

    return run


def node_of(request):
    return request.headers["authorization"].removeprefix("Bearer ")


def task_of(request):
    return re.search(r"calc-\d", request.text)[0]


def results_in(out):
    """Every file but for the runs' ids and the calls', with the folder's own path left out."""
    files = (path for path in out.rglob("*") if path.is_file() and path.name != "run.json")
    return {path.relative_to(out): re.sub(r"call_\d+", "", path.read_text().replace(str(out), "")) for path in files}


def test_an_address_with_no_cluster_is_refused(select):
    malformed, closed = select("out", "--ray", "local")[0], select("out", "--ray", "127.0.0.1:1")[0]

    assert (malformed.returncode, closed.returncode) == (2, 3)
    assert "No Ray cluster answers at 127.0.0.1:1" in closed.stderr


def test_the_nodes_share_one_cost_limit(select, model):
    dear = {"prompt_tokens": 0, "completion_tokens": 100_000}
    model.author = lambda request: Say(calls=call("submit_rubric", **rubric_data()).calls, usage=dear)
    model.judge = lambda request: Say(calls=judge_by_marks(request).calls, usage=dear)

    done, _ = select("out", "--ray", ADDRESS, "--max-cost", "9.5")

    # Each costs $1, and each task needs four. Until a role's first price is known, its requests count as free.
    assert 10 <= len(model.requests) <= 12, done.stderr
    assert {node_of(request) for request in model.requests} == {"head", "worker"}
    assert "cost limit of $9.5" in done.stderr


def test_a_killed_node_loses_and_repeats_no_finished_task_and_results_equal_a_local_run(cluster, select, model):
    local, local_out = select("local")
    model.requests.clear()
    begun, killed = [], threading.Event()

    def kill_during_second_task(request):
        if node_of(request) == "worker" and request.role == "author":
            begun.append(task_of(request))
        if node_of(request) == "worker" and request.role == "judge" and len(begun) == 2:
            kill(cluster.nodes["worker"])
            killed.set()
        # The head must not finish everything before the other node has had its two tasks.
        if node_of(request) == "head":
            killed.wait(200)

    model.intercept = kill_during_second_task
    spread, out = select("spread", "--ray", ADDRESS, "--parallel", "2")

    assert (local.returncode, spread.returncode, killed.is_set()) == (0, 0, True), spread.stderr
    assert spread.json | {"out": None} == local.json | {"out": None}
    assert results_in(out) == results_in(local_out)
    assert Counter(map(task_of, model.of("author"))) == Counter([*TASKS, begun[1]])
    judged = Counter(map(task_of, model.of("judge")))
    assert all(judged[name] == 3 for name in TASKS if name != begun[1])
    assert all("our own way" in request.text for request in model.of("judge"))

    model.requests.clear()
    assert select("spread", "--ray", ADDRESS)[0].json == spread.json
    assert not model.requests
