"""Counts of scored rows, as plain data that a subprocess can return to its worker."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from iris_service.core.arrays import IntArray
from iris_service.core.outputs import Outputs
from iris_service.service.loaded_model import LoadedModel


@dataclass(slots=True)
class RowCounts:
    with_histograms: bool
    by_label: Counter[str] = field(default_factory=Counter)  # Values, and clusters without a class, have the label "".
    unusual: int = 0
    histograms: IntArray | None = None

    def add_outputs(self, model: LoadedModel, outputs: Outputs) -> None:
        """An observer for `InferenceSession`."""
        if labels := next((spec.labels for spec in outputs.specs if spec.name == "label"), None):
            counts = np.bincount(outputs.arrays["label"])
            for index in np.flatnonzero(counts).tolist():
                self.by_label[labels[index] or ""] += counts.item(index)
        else:
            self.by_label[""] += len(outputs.rows)
        self.unusual += int(np.count_nonzero(outputs.arrays["unusual"]))
        if self.with_histograms and model.version.drift:
            self._add_histograms(model.count_bins(outputs))

    def add_counts(self, other: RowCounts) -> None:
        self.by_label += other.by_label
        self.unusual += other.unusual
        if other.histograms is not None:
            self._add_histograms(other.histograms)

    def _add_histograms(self, histograms: IntArray) -> None:
        self.histograms = histograms if self.histograms is None else self.histograms + histograms
