"""Deferring work that requests produce, so that it is done once for many of them."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from iris_service.service.monitoring.logs import log_internal_error

FLUSH_SECONDS = 0.2


class Flusher:
    """Calls `flush` once `schedule` has not been called for `FLUSH_SECONDS`, or after `max_seconds`."""

    def __init__(self, flush: Callable[[], Awaitable[None]], max_seconds: float = FLUSH_SECONDS) -> None:
        self._flush = flush
        self._max_seconds = max_seconds
        self._due_time = 0.0  # 0 while there is nothing to flush.
        self._lock = asyncio.Lock()  # Flushes never overlap.
        self._task: asyncio.Task[None] | None = None

    def schedule(self) -> None:
        self._due_time = time.monotonic() + FLUSH_SECONDS
        self._task = self._task or asyncio.create_task(self._flush_while_due())

    async def flush_now(self) -> None:
        async with self._lock:
            if self._due_time:
                self._due_time = 0
                try:
                    await self._flush()
                except Exception as error:  # No request is waiting for this work.
                    log_internal_error(error)

    async def cancel(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])

    async def _flush_while_due(self) -> None:
        try:
            while self._due_time:
                deadline = time.monotonic() + self._max_seconds
                while (delay := min(self._due_time, deadline) - time.monotonic()) > 0:
                    await asyncio.sleep(delay)
                await self.flush_now()
        finally:
            self._task = None
