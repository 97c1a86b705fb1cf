"""Work that is done once for everyone who asks, in memory of a fixed size."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Keeps the latest results. A failure is not kept, so whoever asks next tries again."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._running: dict[K, asyncio.Future[V]] = {}
        self._done: OrderedDict[K, V] = OrderedDict()

    async def get(self, key: K, work: Callable[[], Awaitable[V]]) -> V:
        if key in self._done:
            self._done.move_to_end(key)
            return self._done[key]
        if key not in self._running:
            self._running[key] = asyncio.ensure_future(work())
            self._running[key].add_done_callback(partial(self._settle, key))
        return await asyncio.shield(self._running[key])

    def _settle(self, key: K, future: "asyncio.Future[V]") -> None:
        del self._running[key]
        if not future.cancelled() and not future.exception():
            self._done[key] = future.result()
            if len(self._done) > self._size:
                self._done.popitem(last=False)
