"""A model's answers, kept by agent and step so that they outlive any rewording of the prompts."""

import asyncio
import json
import sys
from pathlib import Path

from patchjury.core.errors import ModelError
from patchjury.core.transcript import Reply, ToolCall, Usage
from patchjury.models.base import Request
from patchjury.store.run import RunFolder

_PLACE = "{repository}"
# Long enough to watch the progress go by.
_STEP_SECONDS = 0.5


class Recording:
    name = "recording"
    context_window = None
    charges_to_cache = False

    def __init__(self, path: Path, repository: Path) -> None:
        self._replies = json.loads(path.read_bytes())
        self._repository = json.dumps(str(repository))[1:-1]

    async def ask(self, request: Request) -> Reply:
        step = sum(isinstance(entry, Reply) for entry in request.context)
        try:
            saved = self._replies[request.agent][step]
        except LookupError:
            raise ModelError(f"The recording has no answer for {request.agent}: this run went another way.") from None
        await asyncio.sleep(_STEP_SECONDS if sys.stderr.isatty() else 0)
        calls = (
            ToolCall(
                f"call-{step}-{n}",
                call["name"],
                json.dumps(call["arguments"]).replace(_PLACE, self._repository),
            )
            for n, call in enumerate(saved["calls"])
        )
        return Reply(self.name, saved["text"], calls=tuple(calls), usage=Usage(requests=1))

    async def close(self) -> None:
        pass


def record(run: RunFolder) -> str:
    """The recording of a live run of the demo."""
    replies = {
        agent: [
            {
                "text": entry.text,
                "calls": [{"name": c.name, "arguments": json.loads(c.arguments)} for c in entry.calls],
            }
            for entry in run.trajectory(agent)
            if isinstance(entry, Reply)
        ]
        for agent in run.agents()
    }
    return json.dumps(replies, indent=1).replace(str(run.repo), _PLACE)


if __name__ == "__main__":
    print(record(RunFolder(Path(sys.argv[1]))))
