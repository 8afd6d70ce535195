"""What bounds the work in hand: large bodies in memory, and the threads behind a queue."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from starlette.types import Receive

from app import metrics
from app.bodies import chunks, hung_up
from app.errors import Problem
from app.serving.answers import Answer

INLINE_BYTES = 64 << 10
PICTURE_ALLOWANCE = 4  # times the limit for records: a cube is far larger
MOST_HELD_BODIES = 16
"""Large bodies in memory, as a multiple of the limit for one."""

Result = TypeVar("Result")
Call = Callable[[], Sequence[Answer]]


async def small_body(receive: Receive) -> bytes:
    """One whose Content-Length is known to be small."""
    message = await receive()
    body: bytes = message.get("body", b"")
    while message.get("more_body"):
        message = await receive()
        body += message.get("body", b"")
    return body


class Admission:
    def __init__(self, threads: int, most_queued: int, limit: int) -> None:
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix="predict")
        self._most_queued, self._queued, self._held, self.limit = most_queued, 0, 0, limit

    @asynccontextmanager
    async def body(self, receive: Receive, declared: bytes | str | None, limit: int | None) -> AsyncIterator[bytes]:
        pieces: list[bytes] = []
        try:
            async for piece in chunks(receive, declared, limit or self.limit):
                pieces.append(piece)
                self._held += len(piece)
                if self._held > MOST_HELD_BODIES * self.limit:
                    raise Problem(503, "Too many large requests are in progress. Try again shortly.")
            yield b"".join(pieces)
        finally:
            self._held -= sum(map(len, pieces))

    async def in_threads(self, calls: Sequence[Callable[[], Result]], receive: Receive) -> list[Result]:
        """With the body read, all that can still be received is the client's leaving. Then the calls are dropped."""
        if self._queued >= self._most_queued:
            raise Problem(503, f"{self._queued} predictions are waiting, which is the limit. Try again shortly.")
        loop = asyncio.get_running_loop()
        futures = [loop.run_in_executor(self._executor, call) for call in calls]
        working: asyncio.Future[Any] = asyncio.gather(*futures)
        leaving: asyncio.Future[Any] = asyncio.ensure_future(receive())
        self._queued += len(calls)
        metrics.QUEUED.set(self._queued)
        try:
            await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                raise hung_up()
            return list(working.result())
        finally:
            self._queued -= len(calls)
            metrics.QUEUED.set(self._queued)
            for each in (working, leaving, *futures):
                each.cancel()
            working.add_done_callback(lambda done: done.cancelled() or done.exception())  # or asyncio would log it

    async def answers(self, calls: Sequence[Call], receive: Receive) -> Sequence[Answer]:
        found = await self.in_threads(calls, receive)
        return found[0] if len(found) == 1 else [answer for answers in found for answer in answers]

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
