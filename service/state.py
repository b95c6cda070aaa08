"""The objects that one worker's routes share."""

import asyncio
import os
from contextlib import suppress

from iris_service.core.errors import StorageError, StoreUnavailableError
from iris_service.service.buffers import BufferBudget
from iris_service.service.descriptions import ModelDescriber
from iris_service.service.dispatch.dispatcher import ScoringDispatcher
from iris_service.service.dispatch.micro_batch import MicroBatcher
from iris_service.service.inference import InferenceService
from iris_service.service.jobs.runner import JobRunner
from iris_service.service.jobs.store import JobStore
from iris_service.service.memory import compute_memory_limits, read_container_mib
from iris_service.service.model_cache import ModelCache, RevalidationMode
from iris_service.service.monitoring.flusher import FLUSH_SECONDS, Flusher
from iris_service.service.monitoring.histogram_store import HistogramStore
from iris_service.service.monitoring.requests import RequestCounter
from iris_service.service.monitoring.traffic import TrafficRecorder
from iris_service.service.rollouts.counter import RolloutCounter
from iris_service.service.rollouts.recorder import RequestRecorder
from iris_service.service.rollouts.shadow import ShadowQueue
from iris_service.service.scoring.pool import SubprocessPool
from iris_service.service.settings import METRICS_VARIABLE, ServerSettings
from iris_service.storage.registry import ModelRegistry
from iris_service.storage.token import get_or_create_token
lazy from iris_service.service.store_poller import StorePoller


class ApplicationState:
    def __init__(self, registry: ModelRegistry, settings: ServerSettings) -> None:
        memory_limits = compute_memory_limits(settings, read_container_mib())
        self.registry = registry
        self.settings = settings
        is_remote = registry.blobs.is_remote
        local_mode: RevalidationMode = "thread" if settings.network_store else "inline"
        self.model_cache = ModelCache(
            registry, memory_limits.model_cache_mib * 2**20, "polled" if is_remote else local_mode
        )
        self._poller = StorePoller(registry, self.model_cache) if is_remote else None
        shared_directory = os.environ.get(METRICS_VARIABLE)
        self.histogram_store = HistogramStore(
            f"{shared_directory}/histograms.sqlite" if shared_directory else ":memory:"
        )
        self.subprocess_pool = SubprocessPool(settings, memory_limits)
        self._traffic = TrafficRecorder(self.histogram_store, with_histograms=settings.drift)
        self._rollout_counter = RolloutCounter(registry)
        self._shadow_queue = ShadowQueue(registry.blobs.location, self.subprocess_pool.shadow, self._rollout_counter)
        self.request_counter = RequestCounter()
        recorder = RequestRecorder(self.request_counter, self._rollout_counter, self._shadow_queue)
        inference = InferenceService(self.model_cache, observers=[self._traffic.add_outputs])
        self.micro_batcher = MicroBatcher(inference, settings, recorder)
        self.dispatcher = ScoringDispatcher(inference, settings, self.subprocess_pool, self._traffic, recorder)
        self.describer = ModelDescriber(registry)
        self.job_store = JobStore(registry.blobs)
        self.job_runner = JobRunner(registry.blobs, self.job_store, settings, memory_limits.subprocess_mib)
        self.buffer_budget = BufferBudget(memory_limits.buffer_bytes, settings.max_spool_bytes)
        self.import_lock = asyncio.Lock()  # An import unpacks its archive in the worker's memory.

    def get_token(self) -> str | None:
        """None if the store's token can be neither read nor created. This blocks."""
        if self.settings.token:
            return self.settings.token.get_secret_value().strip()
        with suppress(StorageError, OSError):
            return get_or_create_token(self.registry.blobs)
        return None

    async def start(self) -> None:
        """Clean up after killed processes, and warm the cache. Requests do not depend on it."""
        with suppress(StoreUnavailableError):  # The poller reports it, and loads the models later.
            await asyncio.to_thread(self.registry.blobs.remove_temporary_files)
            await asyncio.to_thread(self.job_store.list_active_jobs)
            await asyncio.to_thread(self.get_token)
            await self.model_cache.preload_models()
        if self._poller:
            self._poller.start()

    async def refresh_model(self, name: str) -> None:
        """Call this before reporting a change to the model, so that this worker's next request sees it."""
        if self._poller:
            await self._poller.refresh_model(name)

    async def flush_traffic_counts(self) -> None:
        await self._synchronize_workers(self.request_counter.flusher, self._traffic.flusher)

    async def flush_rollout_counts(self) -> None:
        await self._synchronize_workers(self._rollout_counter.flusher)

    async def close(self) -> None:
        await self.job_runner.close()
        if self._poller:
            await self._poller.close()
        await self._shadow_queue.close()
        await self.subprocess_pool.close()
        for flusher in self.request_counter.flusher, self._traffic.flusher, self._rollout_counter.flusher:
            await flusher.flush_now()
            await flusher.cancel()
        await self.histogram_store.close()

    async def _synchronize_workers(self, *flushers: Flusher) -> None:
        """Include the requests that have been answered: flush this worker's, and give other workers time to."""
        if self.settings.workers > 1:
            await asyncio.sleep(1.5 * FLUSH_SECONDS)
        for flusher in flushers:
            await flusher.flush_now()
