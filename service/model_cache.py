"""The versions that a worker has in memory. They are validated against the store."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from cachetools import Cache, LRUCache

from iris_service.core.errors import ConflictError, CorruptArtifactError, NotFoundError
from iris_service.service.loaded_model import LoadedModel
from iris_service.service.monitoring.logs import log_event
from iris_service.storage.registry import Fingerprint, ModelRegistry
from iris_service.storage.state import Rollout

UNSERVABLE_ERRORS = NotFoundError, ConflictError, CorruptArtifactError
MAX_PRELOADED = 256
_MAX_PINNED = 8
_FAILURE_ENTRY_BYTES = 1024
_RETRY_SECONDS = 1

# Each lookup compares its entry with the store, on the event loop or in a thread, or else only `refresh_entry` does.
type RevalidationMode = Literal["inline", "thread", "polled"]
type CacheKey = tuple[str, int | None]  # A model's name, and a version number or None for the live version.


class Deployment(NamedTuple):
    """The versions that get a model's requests."""

    model: LoadedModel
    rollout: Rollout | None = None
    canary: LoadedModel | None = None  # None for a shadow, and for a canary that cannot be loaded.
    is_current: Callable[[], bool] = lambda: False  # Whether another lookup would give the same, without waiting.


@dataclass(frozen=True, slots=True)
class _Entry:
    """A lookup's result, and the fingerprints of the blobs that it was derived from."""

    model: LoadedModel | None
    fingerprints: tuple[Fingerprint, ...]  # With a `model`, the last is its archive's. A `canary`'s is first.
    problem: str | None = None  # Why the live version failed to load. `model` is then its predecessor, or None.
    expiry_time: float = math.inf
    rollout: Rollout | None = None
    canary: LoadedModel | None = None

    def is_current(self) -> bool:
        for fingerprint in self.fingerprints:
            if not fingerprint.is_current():
                return False
        return self.expiry_time == math.inf or time.monotonic() < self.expiry_time


class ModelCache:
    """Only the loader thread reads archives and inserts entries, so concurrent requests never duplicate a load."""

    def __init__(self, registry: ModelRegistry, max_bytes: int, revalidation: RevalidationMode = "inline") -> None:
        self._registry = registry
        self._revalidation = revalidation
        self._revision = 0  # Counts changes to the entries.
        # Pinned versions have their own quarter, so that requests for old versions cannot evict live ones.
        self._live_entries = _create_lru_cache(max_bytes * 3 // 4, min_entry_bytes=_FAILURE_ENTRY_BYTES)
        self._pinned_entries = _create_lru_cache(max_bytes // 4, min_entry_bytes=max_bytes // 4 // _MAX_PINNED)
        self._lock = threading.Lock()  # A lookup reorders an LRU cache, so it needs the lock too.
        self._loader = ThreadPoolExecutor(1, "model-loader")
        self.last_known_ready = False

    async def get_model(self, name: str, version_number: int | None = None) -> LoadedModel:
        """The version with `version_number`, by default the live one."""
        return (await self.get_deployment(name, version_number)).model

    async def get_deployment(self, name: str, version_number: int | None) -> Deployment:
        """A version that is requested by number has no rollout."""
        return self.find_deployment(name, version_number) or await self._load_in_thread(name, version_number)

    def find_deployment(self, name: str, version_number: int | None) -> Deployment | None:
        """As `get_deployment`, or None if that would have to wait for the store."""
        revision, entry = self._revision, self._get_entry((name, version_number))
        if not entry or not entry.model:
            return None
        if self._revalidation == "polled":
            return Deployment(entry.model, entry.rollout, entry.canary, lambda: self._revision == revision)
        if self._revalidation == "inline" and entry.is_current():  # The only store access on the event loop.
            return Deployment(entry.model, entry.rollout, entry.canary, entry.is_current)
        return None

    def list_keys(self) -> list[CacheKey]:
        with self._lock:
            return [*self._live_entries, *self._pinned_entries]

    def refresh_entry(self, key: CacheKey) -> None:
        """Reload the entry if the store has changed. This blocks, and lookups get the previous entry meanwhile."""
        if (entry := self._peek_entry(key)) and not entry.is_current():
            with suppress(*UNSERVABLE_ERRORS):
                self._loader.submit(self._resolve_model, *key).result()

    async def preload_models(self) -> None:
        names = await asyncio.to_thread(self._registry.list_models)
        for name in names[:MAX_PRELOADED]:
            with suppress(*UNSERVABLE_ERRORS):  # A corrupt version is logged as it is loaded.
                await self.get_model(name)

    async def check_readiness(self) -> bool:
        """Whether at least one model can serve its live version."""
        if self._revalidation == "polled":  # An unavailable store must not take every replica out of service.
            entries = (self._peek_entry(key) for key in self.list_keys() if key[1] is None)
            if any(entry and entry.model for entry in entries):
                return True
        for name in await asyncio.to_thread(self._registry.list_models):
            with suppress(*UNSERVABLE_ERRORS):
                await self._load_in_thread(name, None)
                return True
        self.last_known_ready = False
        return False

    async def _load_in_thread(self, name: str, version_number: int | None) -> Deployment:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._loader, self._resolve_model, name, version_number)

    def _resolve_model(self, name: str, version_number: int | None) -> Deployment:
        key = name, version_number
        entry = self._get_entry(key)
        if not entry or not entry.is_current():
            try:
                entry = (
                    self._load_live(name, entry) if version_number is None else self._load_pinned(name, version_number)
                )
            except UNSERVABLE_ERRORS:  # After any other error, such as an unavailable store's, the entry still serves.
                self._set_entry(key, None)
                raise
            self._set_entry(key, entry)
        if not entry.model:
            raise CorruptArtifactError(entry.problem or "")
        if version_number is None:
            self.last_known_ready = True
        return Deployment(entry.model, entry.rollout, entry.canary)

    def _load_pinned(self, name: str, version_number: int) -> _Entry:
        # Each blob is fingerprinted before it is loaded, so a concurrent change causes a reload and is never missed.
        archive = self._registry.fingerprint_archive(name, version_number)
        return _Entry(LoadedModel(*self._registry.read_version(name, version_number)), (archive,))

    def _load_live(self, name: str, previous: _Entry | None) -> _Entry:
        fingerprints: list[Fingerprint] = []
        try:
            fingerprints.append(self._registry.fingerprint_state(name))
            state = self._registry.read_state(name)
            live_number = self._registry.get_live_version(name, state)
            fingerprints.append(self._registry.fingerprint_archive(name, live_number))
            if previous and not previous.problem and previous.fingerprints[-1] == fingerprints[-1]:
                model = previous.model
            else:
                model = LoadedModel(*self._registry.read_version(name, live_number))
            return self._add_canary(name, _Entry(model, tuple(fingerprints), rollout=state.rollout), previous)
        except CorruptArtifactError as error:
            problem = str(error)

        fallback = None
        if previous and previous.model and len(fingerprints) == 2:
            live_archive, loaded_archive = fingerprints[1], previous.fingerprints[-1]
            # If the live archive exists but is corrupt, keep the loaded version, unless that was deleted or replaced.
            if live_archive.value and live_archive.key == loaded_archive.key:
                fallback = previous.model
            elif live_archive.value and loaded_archive.is_current():
                fallback = previous.model
                fingerprints.append(loaded_archive)
        if not previous or problem != previous.problem:
            log_event("load_failed", logging.ERROR, model=name, serving=fallback.version_number if fallback else None)
        return _Entry(fallback, tuple(fingerprints), problem, time.monotonic() + _RETRY_SECONDS)

    def _add_canary(self, name: str, entry: _Entry, previous: _Entry | None) -> _Entry:
        """If the canary cannot be loaded, the live version gets its requests until a retry succeeds."""
        if not (rollout := entry.rollout) or not rollout.share:
            return entry
        try:
            archive = self._registry.fingerprint_archive(name, rollout.version)
            if previous and previous.canary and archive == previous.fingerprints[0]:
                canary = previous.canary
            else:
                canary = LoadedModel(*self._registry.read_version(name, rollout.version))
        except UNSERVABLE_ERRORS:
            if not previous or previous.rollout != rollout or previous.canary:
                log_event("canary_load_failed", logging.ERROR, model=name, version=rollout.version)
            return replace(entry, expiry_time=time.monotonic() + _RETRY_SECONDS)
        return replace(entry, fingerprints=(archive, *entry.fingerprints), canary=canary)

    def _get_entry(self, key: CacheKey) -> _Entry | None:
        with self._lock:
            try:
                return self._select_entries(key)[key]
            except KeyError:
                return None

    def _peek_entry(self, key: CacheKey) -> _Entry | None:
        """As `_get_entry`, but it does not count as a use."""
        entries = self._select_entries(key)
        with self._lock:
            return Cache.__getitem__(entries, key) if key in entries else None

    def _set_entry(self, key: CacheKey, entry: _Entry | None) -> None:
        entries = self._select_entries(key)
        with self._lock:
            entries.pop(key, None)
            if entry:
                entries[key] = entry
            self._revision += 1

    def _select_entries(self, key: CacheKey) -> LRUCache[CacheKey, _Entry]:
        return self._live_entries if key[1] is None else self._pinned_entries


def _create_lru_cache(max_bytes: int, min_entry_bytes: int) -> LRUCache[CacheKey, _Entry]:
    def get_size(entry: _Entry) -> int:
        entry_bytes = sum(model.memory_bytes for model in (entry.model, entry.canary) if model)
        return min(max(entry_bytes, min_entry_bytes), max_bytes)  # An oversized version is cached alone.

    return LRUCache(max_bytes, get_size)
