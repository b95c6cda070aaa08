"""Prometheus metrics. Labels are route templates, statuses, and names from the store: none comes from a caller."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate

import numpy as np
from prometheus_client import CollectorRegistry, Counter, disable_created_metrics, generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from iris_service.service.monitoring.row_counts import RowCounts
from iris_service.service.settings import METRICS_VARIABLE
from iris_service.storage.state import ModelState

disable_created_metrics()  # type: ignore[no-untyped-call]
_REGISTRY = CollectorRegistry()
_BUCKETS = ("0.001", "0.0025", "0.005", "0.01", "0.025", "0.1", "0.25", "1.0", "2.5", "10.0", "60.0", "+Inf")

_REQUESTS = Counter("iris_requests", "Completed requests", ["route", "status"], registry=_REGISTRY)
_ERRORS = Counter("iris_errors", "Requests with a status of 400 or more", ["route"], registry=_REGISTRY)
# A `Histogram` takes one observation at a time, so its buckets and its sum are counters until they are rendered.
_DURATION_NAME = "iris_request_seconds"
_DURATION_PARTS = Counter(_DURATION_NAME, "Request duration", ["route", "part"], registry=_REGISTRY)
_VERSION_LABELS = "model", "version"
_ROWS = Counter("iris_rows", "Rows scored, by predicted class", [*_VERSION_LABELS, "label"], registry=_REGISTRY)
_UNUSUAL_ROWS = Counter("iris_unusual_rows", "Rows flagged as unusual", _VERSION_LABELS, registry=_REGISTRY)
_VERSION_REQUESTS = Counter("iris_version_requests", "Scoring requests", _VERSION_LABELS, registry=_REGISTRY)
_VERSION_ERRORS = Counter("iris_version_errors", "Scoring requests that failed", _VERSION_LABELS, registry=_REGISTRY)
_SHADOW_REQUESTS = Counter(
    "iris_shadow_requests", "Requests for a shadow", [*_VERSION_LABELS, "outcome"], registry=_REGISTRY
)
_SHADOW_ROWS = Counter("iris_shadow_rows", "Rows that a shadow was compared on", _VERSION_LABELS, registry=_REGISTRY)
_AGREED_ROWS = Counter("iris_shadow_agreed_rows", "Those on which it agreed", _VERSION_LABELS, registry=_REGISTRY)
_FINISHED_JOBS = Counter("iris_jobs_ended", "Finished training jobs", ["state"], registry=_REGISTRY)

# With several workers, the first counter creates a file. Create it now, because the directory is removed if the
# supervisor is killed, while requests are still in flight.
_FINISHED_JOBS.labels("succeeded")


def record_requests(route: str, status: int, durations: Sequence[float]) -> None:
    _get_incrementer(_REQUESTS, route, status)(len(durations))
    if status >= 400:
        _get_incrementer(_ERRORS, route)(len(durations))
    seconds = np.array(durations)
    _get_incrementer(_DURATION_PARTS, route, "sum")(float(seconds.sum()))
    for bound in _BUCKETS:
        _get_incrementer(_DURATION_PARTS, route, bound)(int(np.count_nonzero(seconds <= float(bound))))


def record_version_requests(model_name: str, version_number: int, count: int, error_count: int) -> None:
    _get_incrementer(_VERSION_REQUESTS, model_name, version_number)(count)
    _get_incrementer(_VERSION_ERRORS, model_name, version_number)(error_count)


def record_rows(model_name: str, version_number: int, row_counts: RowCounts) -> None:
    for label, count in row_counts.by_label.items():
        _get_incrementer(_ROWS, model_name, version_number, label)(count)
    _get_incrementer(_UNUSUAL_ROWS, model_name, version_number)(row_counts.unusual)


def record_shadow_requests(model_name: str, version_number: int, outcome: str, count: int) -> None:
    _get_incrementer(_SHADOW_REQUESTS, model_name, version_number, outcome)(count)


def record_shadow_rows(model_name: str, version_number: int, compared_count: int, agreed_count: int) -> None:
    _get_incrementer(_SHADOW_ROWS, model_name, version_number)(compared_count)
    _get_incrementer(_AGREED_ROWS, model_name, version_number)(agreed_count)


def record_finished_job(state: str) -> None:
    _FINISHED_JOBS.labels(state).inc()


def render_metrics(
    states: Mapping[str, ModelState], active_job_states: Sequence[str] | None, drift_families: Iterable[Metric]
) -> bytes:
    """The text for `/metrics`. The states come from the store, so every worker and replica agrees on them.

    `active_job_states` is None if the store is unavailable.
    """
    is_shared = METRICS_VARIABLE in os.environ
    source = MultiProcessCollector(None) if is_shared else _REGISTRY  # type: ignore[no-untyped-call]
    families = [_create_histogram(family) if family.name == _DURATION_NAME else family for family in source.collect()]
    return generate_latest(
        _StaticCollector([*_create_store_families(states, active_job_states), *drift_families, *families])
    )


class _StaticCollector(Collector):
    def __init__(self, families: Sequence[Metric]) -> None:
        self._families = families

    def collect(self) -> Sequence[Metric]:
        return self._families


def _create_histogram(parts_family: Metric) -> Metric:
    parts_by_route: dict[str, dict[str, float]] = defaultdict(dict)
    for sample in parts_family.samples:
        parts_by_route[sample.labels["route"]][sample.labels["part"]] = sample.value
    histogram = HistogramMetricFamily(parts_family.name, parts_family.documentation, labels=["route"])
    for route, parts in parts_by_route.items():
        # A scrape can read the parts while a worker is adding to them, and the buckets must still be cumulative.
        counts = accumulate((parts.get(bound, 0) for bound in _BUCKETS), max)
        histogram.add_metric([route], list(zip(_BUCKETS, counts, strict=True)), parts.get("sum", 0))
    return histogram


def _create_store_families(states: Mapping[str, ModelState], active_job_states: Sequence[str] | None) -> list[Metric]:
    available_gauge = GaugeMetricFamily("iris_store_available", "Whether the store could be read for this scrape")
    available_gauge.add_metric([], int(active_job_states is not None))
    if active_job_states is None:
        return [available_gauge]
    live_gauge = GaugeMetricFamily("iris_live_version", "The live version's number", labels=["model"])
    share_gauge = GaugeMetricFamily("iris_rollout_share", "A canary's share, or 0 for a shadow", labels=_VERSION_LABELS)
    for name, state in states.items():
        if state.live:
            live_gauge.add_metric([name], state.live)
        if state.rollout:
            share_gauge.add_metric([name, str(state.rollout.version)], state.rollout.share or 0)
    jobs_gauge = GaugeMetricFamily("iris_jobs", "Unfinished training jobs", labels=["state"])
    for job_state in "queued", "running":
        jobs_gauge.add_metric([job_state], active_job_states.count(job_state))
    return [available_gauge, live_gauge, share_gauge, jobs_gauge]


@lru_cache(4096)
def _get_incrementer(counter: Counter, *labels: str | int) -> Callable[[float], None]:
    return counter.labels(*labels).inc
