"""The run of GitHub Actions that we are part of, as its variables and its event describe it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from patchjury.core.errors import InputError
from patchjury.github.addresses import Link
from patchjury.github.client import GitHub, GitHubError
from patchjury.github.pulls import PullRequest, find_pull, read_pull

MAX_SUMMARY_BYTES = 1024 * 1024


@dataclass(frozen=True, slots=True)
class WorkflowRun:
    server: str
    repository: str
    id: str
    event: dict[str, Any]
    summary_file: Path
    output_file: Path

    @classmethod
    def current(cls) -> "WorkflowRun":
        names = ("SERVER_URL", "REPOSITORY", "RUN_ID", "EVENT_PATH", "STEP_SUMMARY", "OUTPUT")
        try:
            server, repository, run_id, event, summary, output = (os.environ[f"GITHUB_{name}"] for name in names)
        except KeyError as error:
            raise InputError(f"{error} is not set, so this is not GitHub Actions. Use `patchjury review`.") from None
        return cls(server, repository, run_id, json.loads(Path(event).read_bytes()), Path(summary), Path(output))

    @property
    def url(self) -> str:
        return f"{self.server}/{self.repository}/actions/runs/{self.id}"

    async def pull_request(self, github: GitHub) -> PullRequest | None:
        """The one that set off this run, unless a later push has replaced the commit that did."""
        link: Link | None
        if pull := self.event.get("pull_request"):
            link, commit = Link(self.server, self.repository, pull["number"], is_pull=True), pull["head"]["sha"]
        elif run := self.event.get("workflow_run"):
            # The event names no pull request from a fork, and an artifact that did would be the fork's word.
            commit, branch = run["head_sha"], f"{run['head_repository']['owner']['login']}:{run['head_branch']}"
            link = await find_pull(github, self.server, self.repository, branch, commit)
        else:
            raise InputError("The action reviews pull requests. Run it on `pull_request` or `workflow_run`.")
        found = await read_pull(github, link) if link else None
        return found if found and found.head == commit else None

    async def is_approved(self, github: GitHub) -> bool:
        """Whether a required reviewer of the job's environment let this very run start."""
        try:
            reviews = await github.call("GET", f"repos/{self.repository}/actions/runs/{self.id}/approvals")
        except GitHubError as error:
            if error.status in (403, 404):
                return False
            raise
        return any(review["state"] == "approved" for review in reviews)

    def summarise(self, markdown: str) -> None:
        _append(self.summary_file, markdown)

    def set_outputs(self, **outputs: str) -> None:
        _append(self.output_file, "".join(f"{name}={value}\n" for name, value in outputs.items()))


def _append(path: Path, text: str) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(text)
