"""Counting a worker's requests, for the metrics."""

import time
from collections import defaultdict

from iris_service.service.loaded_model import VersionKey
from iris_service.service.monitoring import metrics
from iris_service.service.monitoring.flusher import Flusher


class RequestCounter:
    """Adds many requests to the metrics at once, because each update takes a lock."""

    def __init__(self) -> None:
        self._durations: dict[tuple[str, int], list[float]] = defaultdict(list)  # By route template and status.
        self._version_counts: dict[VersionKey, int] = defaultdict(int)
        self._version_error_counts: dict[VersionKey, int] = defaultdict(int)
        self.flusher = Flusher(self._publish_counts)

    def add_request(self, route_template: str, status: int, start_time: float) -> None:
        """`start_time` is from `time.perf_counter`."""
        durations = self._durations[route_template, status]
        if not durations:
            self.flusher.schedule()
        durations.append(time.perf_counter() - start_time)

    def add_version_requests(self, key: VersionKey, count: int, error_count: int) -> None:
        if not self._version_counts:
            self.flusher.schedule()
        self._version_counts[key] += count
        self._version_error_counts[key] += error_count

    async def _publish_counts(self) -> None:
        while self._durations:
            (route_template, status), durations = self._durations.popitem()
            metrics.record_requests(route_template, status, durations)
        while self._version_counts:
            key, count = self._version_counts.popitem()
            error_count = self._version_error_counts.pop(key)
            metrics.record_version_requests(key.model_name, key.version_number, count, error_count)
