"""A version, with everything that scoring precomputes for it."""

import hashlib
import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import orjson

from iris_service.core.arrays import IntArray
from iris_service.core.outputs import Outputs
from iris_service.core.validation import FeatureValidator
from iris_service.models.drift.histograms import select_predictions
from iris_service.models.explanations import Explainer
from iris_service.models.version import ModelVersion
from iris_service.tables.records import RecordDecoder

_OVERHEAD_BYTES = 2**16
_CATEGORY_BYTES = 300


class VersionKey(NamedTuple):
    model_name: str
    version_number: int
    sha256: str  # A restored backup can give a number to another file.


class LoadedModel:
    def __init__(self, version: ModelVersion, archive: bytes) -> None:
        self.version = replace(version, rows=None)  # Format 1 holds them in the archive.
        self.archive = archive
        self.sha256 = hashlib.sha256(archive).hexdigest()
        self.name = version.metadata.model
        self.version_number = version.metadata.version
        self.key = VersionKey(self.name, self.version_number, self.sha256)
        self.validator = FeatureValidator(version.schema.features, version.schema.missing_values)
        self.record_decoder = RecordDecoder(version.schema)
        self.feature_count = len(version.schema.features)
        self.values_per_row = self.feature_count + len(version.schema.classes)
        self.cost_per_byte = _estimate_cost_per_byte(version)
        self.memory_bytes = _estimate_memory_bytes(version, archive)

    def count_bins(self, outputs: Outputs) -> IntArray:
        """The drift histograms of scored rows. Only the main estimator's outputs count as predictions."""
        version = self.version
        specs = version.main_estimator.output_specs
        is_main = outputs.specs[: len(specs)] == specs
        predictions = select_predictions(version.schema, outputs.arrays) if is_main else math.nan
        return version.get_drift_reference().count_rows(outputs.rows, predictions)

    @cached_property
    def explainer(self) -> Explainer:
        assert self.version.background
        return Explainer(self.version.get_predictor(), self.version.background)


def _estimate_cost_per_byte(version: ModelVersion) -> int:
    """The relative work for each byte of a request. Short rows are costly for many units, or many or long classes."""
    classes = version.schema.classes
    output_cost = len(classes) + sum(len(orjson.dumps(label)) for label in classes) // 64
    estimator_cost = max(estimator.unit_count for estimator in version.estimators.values()) // 8
    return 1 + (output_cost + estimator_cost) // (8 + len(version.schema.features))


def _estimate_memory_bytes(version: ModelVersion, archive: bytes) -> int:
    groups = version.array_groups.values()
    array_bytes = sum(array.nbytes for group in groups for array in group.to_arrays("").values())
    category_bytes = sum(
        _CATEGORY_BYTES + 4 * len(name) for feature in version.schema.features for name in feature.categories
    )
    # Estimators cache transformed copies of their arrays.
    return _OVERHEAD_BYTES + len(archive) + 2 * array_bytes + category_bytes
