"""Counting a worker's scored rows, for the metrics and for drift."""

import asyncio
import logging
from collections import defaultdict
lazy import sqlite3

import numpy as np

from iris_service.core.outputs import Outputs, OutputSpecs
from iris_service.models.numerics import PADDING_ROWS
from iris_service.service.loaded_model import LoadedModel
from iris_service.service.monitoring import metrics
from iris_service.service.monitoring.flusher import Flusher
from iris_service.service.monitoring.histogram_store import HistogramStore
from iris_service.service.monitoring.logs import log_event
from iris_service.service.monitoring.row_counts import RowCounts

_MAX_BUFFERED_VALUES = 2**15
_COUNTED_OUTPUTS = "label", "probabilities", "value", "cluster", "unusual"


class TrafficRecorder:
    """A request only appends its outputs. They are counted together, because NumPy is slow on a single row."""

    def __init__(self, histogram_store: HistogramStore, with_histograms: bool) -> None:
        self._histogram_store = histogram_store
        self._batches: list[tuple[LoadedModel, Outputs]] = []
        self._buffered_values = 0
        self._counts: dict[LoadedModel, RowCounts] = defaultdict(lambda: RowCounts(with_histograms))
        self._is_failing = False
        self.flusher = Flusher(self._publish_counts)

    def add_outputs(self, model: LoadedModel, outputs: Outputs) -> None:
        """An observer for `InferenceService`."""
        if not self._batches:
            self.flusher.schedule()
        self._batches.append((model, outputs))
        self._buffered_values += (len(outputs.rows) + PADDING_ROWS) * model.values_per_row
        if self._buffered_values > _MAX_BUFFERED_VALUES:
            self._buffered_values = 0
            asyncio.get_running_loop().call_soon(self._count_batches)  # After the response is sent.

    def add_counts(self, model: LoadedModel, counts: RowCounts) -> None:
        """For rows that a subprocess scored."""
        self._counts[model].add_counts(counts)
        self.flusher.schedule()

    def _count_batches(self) -> None:
        self._buffered_values = 0
        groups: dict[tuple[LoadedModel, OutputSpecs], list[Outputs]] = defaultdict(list)
        for model, outputs in self._batches:
            groups[model, outputs.specs].append(outputs)
        self._batches.clear()
        for (model, _), batches in groups.items():
            self._counts[model].add_outputs(model, _concatenate_batches(batches))

    async def _publish_counts(self) -> None:
        self._count_batches()
        histograms = {}
        while self._counts:
            model, counts = self._counts.popitem()
            metrics.record_rows(model.name, model.version_number, counts)
            if counts.histograms is not None:
                histograms[model] = counts.histograms
        if not histograms:
            return
        try:
            await self._histogram_store.add_counts(histograms)
            self._is_failing = False
        except sqlite3.OperationalError as error:  # Its file system is full, or was removed at shutdown.
            if not self._is_failing:
                log_event("histograms_lost", logging.WARNING, cause=error.sqlite_errorname)
            self._is_failing = True


def _concatenate_batches(batches: list[Outputs]) -> Outputs:
    first = batches[0]
    if len(batches) == 1:
        return first
    names = [spec.name for spec in first.specs if spec.name in _COUNTED_OUTPUTS]
    arrays = {name: np.concatenate([batch.arrays[name] for batch in batches], axis=-1) for name in names}
    return first._replace(rows=np.concatenate([batch.rows for batch in batches]), arrays=arrays)
