"""One limit on concurrent requests and on their rate, shared by every role."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Throttle:
    """Halves on a rate limit, and regains one place with each answer."""

    def __init__(self, most: int, per_minute: float | None = None) -> None:
        self._most = self._allowed = most
        self._active = 0
        self._spacing = 60 / per_minute if per_minute else 0
        self._resume_at = self._next_start = 0.0
        self._freed = asyncio.Condition()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        async with self._freed:
            await self._freed.wait_for(lambda: self._active < self._allowed)
            self._active += 1
        try:
            while (pause := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            await self._wait_turn()
            yield
            self._allowed = min(self._most, self._allowed + 1)
        finally:
            self._active -= 1
            async with self._freed:
                self._freed.notify(max(0, self._allowed - self._active))

    def back_off(self, retry_after: float) -> None:
        # Requests that were already in flight report the same overload, which should count once.
        if self._active < self._allowed:
            self._allowed = max(1, self._allowed // 2)
        self._resume_at = max(self._resume_at, time.monotonic() + retry_after)

    async def _wait_turn(self) -> None:
        now = time.monotonic()
        start = max(now, self._next_start)
        self._next_start = start + self._spacing
        if start > now:
            await asyncio.sleep(start - now)
