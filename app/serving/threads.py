"""The threads that do what is too slow for the event loop, behind a bounded queue."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from app import metrics
from app.errors import Problem

Result = TypeVar("Result")


class Threads:
    def __init__(self, count: int, most_queued: int) -> None:
        self._executor = ThreadPoolExecutor(count, thread_name_prefix="predict")
        self._most_queued, self._queued = most_queued, 0
        metrics.QUEUED.set_function(lambda: self._queued)

    async def run(self, calls: Sequence[Callable[[], Result]]) -> list[Result]:
        """Cancelling this drops the calls that have not begun."""
        if self._queued >= self._most_queued:
            raise Problem(503, f"{self._queued} predictions are waiting, which is the limit. Try again shortly.")
        loop = asyncio.get_running_loop()
        self._queued += len(calls)
        try:
            return await asyncio.gather(*(loop.run_in_executor(self._executor, call) for call in calls))
        finally:
            self._queued -= len(calls)

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
