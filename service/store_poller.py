"""Following a remote store in the background, so that no scoring request waits for it."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from iris_service.core.errors import ApplicationError, CorruptArtifactError, InvalidInputError, StoreUnavailableError
from iris_service.service.model_cache import MAX_PRELOADED, UNSERVABLE_ERRORS, CacheKey, ModelCache
from iris_service.service.monitoring.logs import log_event, log_internal_error
from iris_service.storage.registry import ModelRegistry

_POLL_SECONDS = 0.5
_DISCOVERY_SECONDS = 5  # A listing costs more than a read, and a request for a new model loads it anyway.
_THREAD_COUNT = 16


class StorePoller:
    def __init__(self, registry: ModelRegistry, model_cache: ModelCache) -> None:
        self._registry = registry
        self._model_cache = model_cache
        self._executor = ThreadPoolExecutor(_THREAD_COUNT, "store-poller")
        self._preloaded_names: set[str] = set()  # Each is loaded once, so that evictions do not cause more loads.
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._poll_forever())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._executor.shutdown(wait=False, cancel_futures=True)

    async def refresh_model(self, name: str) -> None:
        """Serve a change to the model now, and not after the next poll."""
        with suppress(ApplicationError):
            await self._refresh_entries([key for key in self._model_cache.list_keys() if key[0] == name])

    async def _poll_forever(self) -> None:
        is_available, discovery_time = True, 0.0
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self._refresh_entries(self._model_cache.list_keys())
                if not is_available or time.monotonic() > discovery_time:
                    await self._preload_new_models()
                    discovery_time = time.monotonic() + _DISCOVERY_SECONDS
            except StoreUnavailableError as error:
                if is_available:
                    log_event("store_unavailable", logging.ERROR, error=str(error))
                is_available = False
            except Exception as error:  # Polling must go on.
                log_internal_error(error)
            else:
                if not is_available:
                    log_event("store_available")
                is_available = True

    async def _refresh_entries(self, keys: list[CacheKey]) -> None:
        loop = asyncio.get_running_loop()
        futures = [loop.run_in_executor(self._executor, self._model_cache.refresh_entry, key) for key in keys]
        try:
            await asyncio.gather(*futures)
        finally:
            for future in futures:  # After a failure, the queue would otherwise grow with each poll.
                future.cancel()

    async def _preload_new_models(self) -> None:
        """A model that is in memory still serves if the store becomes unavailable before its first request."""
        for name in await asyncio.get_running_loop().run_in_executor(self._executor, self._list_new_models):
            with suppress(*UNSERVABLE_ERRORS):
                await self._model_cache.get_model(name)
            self._preloaded_names.add(name)

    def _list_new_models(self) -> list[str]:
        """Those with a live version. `list_models` would make a listing for each model."""
        new_names: list[str] = []
        for name in sorted(set(self._registry.blobs.list("models")) - self._preloaded_names):
            if len(self._preloaded_names) + len(new_names) >= MAX_PRELOADED:
                break
            with suppress(InvalidInputError, CorruptArtifactError):  # Not a model's name, or a damaged model.
                if self._registry.read_state(name).live:
                    new_names.append(name)
        return new_names
