"""What only a container engine can get wrong. tests/test_sandboxes.py has what every back end shares."""

import json
import os
import signal
import subprocess

import pytest
from helpers import PATCHJURY, run_cli, wait_until
from scripted import bash, steps


def containers(run):
    name = json.loads((run / "run.json").read_text())["id"]
    return [line for line in os.popen("podman ps --all --format '{{.Names}}'") if name in line]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_container_outlives_a_stopped_run(podman, model, repo, issue_file, tmp_path, number):
    run = tmp_path / "run"
    model.solver = steps(bash("echo x >> calc.py"), bash("sleep 600"))
    options = ["--sandbox", "podman", "--image", podman, "--verifier", "none", "-k", "1", "--out", run]
    process = subprocess.Popen([*PATCHJURY, "solve", "--repo", repo, "--issue", issue_file, *options, *model.options])
    wait_until(lambda: len(model.requests) == 2 and "sleep 600" in (run / "attempts/1/trajectory.jsonl").read_text())
    assert containers(run)

    process.send_signal(number)
    process.wait()

    wait_until(lambda: not containers(run), 30)
    assert run_cli("resume", run).returncode == 0
    assert (run / "attempts/1/patch.diff").read_text().count("+x\n") == 1


def test_docker_gets_no_proxy_and_a_stopped_engine_is_named(tmp_path):
    (docker := tmp_path / "docker").write_text(
        f'#!/bin/sh\necho "$@" > {tmp_path}/argv\necho "denied while trying to connect to the docker API" >&2\nexit 1'
    )
    docker.chmod(0o755)

    done = run_cli("doctor", "--sandbox", "docker", env={"PATH": f"{tmp_path}:/usr/bin"})

    assert "Start docker" in done.stdout
    assert {"--env=HTTPS_PROXY=", "--env=http_proxy="} <= set((tmp_path / "argv").read_text().split())


def test_a_missing_engine_is_named_before_any_request(model, repo, issue_file, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to("/usr/bin/git")
    options = ("--repo", repo, "--issue", issue_file, "--sandbox", "docker", *model.options)

    done = run_cli("solve", *options, env={"PATH": str(tmp_path / "bin")})

    assert (done.returncode, model.requests) == (3, [])
    assert "`docker` is not on PATH" in done.stderr
