"""A worker's part of each rollout's counts, which it adds to the store."""

import asyncio
from collections import Counter, defaultdict
from contextlib import suppress

from iris_service.core.errors import ApplicationError
from iris_service.service.monitoring import metrics
from iris_service.service.monitoring.flusher import Flusher
from iris_service.storage.registry import ModelRegistry
from iris_service.storage.rollout_counts import add_rollout_counts
from iris_service.storage.state import Rollout
lazy from iris_service.service.rollouts.comparison import ShadowResult

_MAX_DELAY_SECONDS = 2  # Under steady traffic. A write can delay the request that it coincides with.

type _Counts = dict[tuple[str, Rollout], Counter[str]]


class RolloutCounter:
    def __init__(self, registry: ModelRegistry) -> None:
        self._registry = registry
        self._counts: _Counts = defaultdict(Counter)
        self.flusher = Flusher(self._flush_counts, _MAX_DELAY_SECONDS)

    def add_requests(
        self, model_name: str, rollout: Rollout, version_number: int, count: int, error_count: int
    ) -> None:
        counts = self._counts[model_name, rollout]
        counts[f"requests.{version_number}"] += count
        counts[f"errors.{version_number}"] += error_count
        self.flusher.schedule()

    def add_shadow_result(self, model_name: str, rollout: Rollout, result: ShadowResult) -> None:
        self.add_requests(model_name, rollout, rollout.version, result.scored + result.failed, result.failed)
        self._counts[model_name, rollout].update(compared_rows=result.compared_rows, agreed_rows=result.agreed_rows)
        metrics.record_shadow_requests(model_name, rollout.version, "scored", result.scored)
        metrics.record_shadow_requests(model_name, rollout.version, "failed", result.failed)
        metrics.record_shadow_rows(model_name, rollout.version, result.compared_rows, result.agreed_rows)

    def add_dropped(self, model_name: str, rollout: Rollout, count: int) -> None:
        self._counts[model_name, rollout]["dropped"] += count
        self.flusher.schedule()
        metrics.record_shadow_requests(model_name, rollout.version, "dropped", count)

    async def _flush_counts(self) -> None:
        counts, self._counts = self._counts, defaultdict(Counter)
        await asyncio.to_thread(self._write_counts, counts)

    def _write_counts(self, all_counts: _Counts) -> None:
        for (model_name, rollout), counts in all_counts.items():
            with suppress(ApplicationError, OSError):  # With a full or read-only store, only the metrics have them.
                if self._registry.read_state(model_name).rollout == rollout:
                    add_rollout_counts(self._registry.blobs, model_name, rollout, counts)
