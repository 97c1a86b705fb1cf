"""Pull requests: what they change, and what they are meant to do."""

import base64
from dataclasses import dataclass

from patchjury.core.errors import InputError
from patchjury.core.events import Listener, Note
from patchjury.github.addresses import Link
from patchjury.github.client import GitHub, GitHubError, token_for

MAX_LINKED_ISSUES = 5


@dataclass(frozen=True, slots=True)
class PullRequest:
    link: Link
    description: str
    base: str
    head: str
    """The commits at the tips of the two branches."""
    from_fork: bool
    labels: tuple[str, ...]

    @property
    def clone_url(self) -> str:
        """The base repository holds the commits of its pull requests, even those from forks."""
        return f"{self.link.server}/{self.link.repository}.git"

    @property
    def git_credentials(self) -> dict[str, str]:
        """Variables that give git the token for this server alone, in no argument and no file."""
        if not (token := token_for(self.link.server)):
            return {}
        encoded = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        return {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"http.{self.link.server}/.extraHeader",
            "GIT_CONFIG_VALUE_0": f"Authorization: Basic {encoded}",
        }


async def read_pull(github: GitHub, link: Link) -> PullRequest:
    page = await github.call("GET", f"repos/{link.repository}/pulls/{link.number}")
    try:
        base, head = page["base"], page["head"]
        # A fork that has been deleted is null.
        home, source = ((side.get("repo") or {}).get("full_name") for side in (base, head))
        labels = tuple(label["name"] for label in page.get("labels", []))
        return PullRequest(link, page.get("body") or "", base["sha"], head["sha"], source != home, labels)
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{link.server} did not answer as GitHub does. Use --base and --issue.") from None


async def find_pull(github: GitHub, server: str, repository: str, branch: str, commit: str) -> Link | None:
    """The open pull request from `OWNER:BRANCH` that now ends at the commit."""
    pulls = [pull async for pull in github.pages(f"repos/{repository}/pulls", state="open", head=branch)]
    number = next((pull["number"] for pull in pulls if pull["head"]["sha"] == commit), None)
    return Link(server, repository, number, is_pull=True) if number else None


async def merge_base_of(github: GitHub, pull: PullRequest) -> str:
    path = f"repos/{pull.link.repository}/compare/{pull.base}...{pull.head}"
    return str((await github.call("GET", path, params={"per_page": 1}))["merge_base_commit"]["sha"])


async def linked_issues(github: GitHub, pull: PullRequest, listener: Listener) -> list[Link]:
    """Those that exist and are no pull requests. Another repository's could be private, or anyone's."""
    found, named = [], pull.link.closed_by(pull.description)
    if len(named) > MAX_LINKED_ISSUES:
        listener(Note(f"Only the first {MAX_LINKED_ISSUES} of the {len(named)} linked issues are read."))
    for link in named[:MAX_LINKED_ISSUES]:
        try:
            if not (await github.issue(link)).is_pull:
                found.append(link)
        except GitHubError as error:
            if error.status not in (404, 410):
                raise
            listener(Note(f"The linked issue {link.url} does not exist, or the token may not read it."))
    return found


async def set_status(github: GitHub, pull: PullRequest, state: str, description: str, url: str) -> None:
    """Mark the head commit, under a name that a branch's rules can require."""
    status = {"context": "patchjury", "state": state, "description": description, "target_url": url}
    await github.call("POST", f"repos/{pull.link.repository}/statuses/{pull.head}", json=status)
