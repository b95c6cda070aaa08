"""One trained version of a model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from iris_service.core.errors import ConflictError, NotFoundError
from iris_service.core.schema import Schema
from iris_service.models.array_group import ArrayGroup
from iris_service.models.conformal import Calibration
from iris_service.models.drift.histograms import DriftReference
from iris_service.models.estimator import Estimator
from iris_service.models.estimator_types import NETWORK_NAMES
from iris_service.models.explanations import Background
from iris_service.models.kmeans import KMeansClusterer
from iris_service.models.metadata import VersionMetadata
from iris_service.models.scaler import Scaler
from iris_service.models.training_rows import HeldOutRows, TrainingRows


@dataclass(frozen=True)
class ModelVersion:
    metadata: VersionMetadata
    schema: Schema
    scaler: Scaler
    estimators: Mapping[str, Estimator]  # By name. The first of each type is the default.
    calibration: Calibration | None = None  # This and `background` are None in format 1, and without a target.
    background: Background | None = None
    drift: DriftReference | None = None
    rows: TrainingRows | None = None  # None unless they were loaded too. An imported version may have none.

    @cached_property
    def network(self) -> Estimator | None:
        """The estimator that predicts the target."""
        return next((self.estimators[name] for name in NETWORK_NAMES if name in self.estimators), None)

    @property
    def main_estimator(self) -> Estimator:
        """The network or, without a target, the default clustering."""
        return self.network or self.get_clusterer()

    @property
    def array_groups(self) -> dict[str, ArrayGroup]:
        """What scoring needs, by prefix in the `.npz`."""
        groups = {
            "scaler": self.scaler,
            "conformal": self.calibration,
            "background": self.background,
            "drift": self.drift,
        }
        return {prefix: group for prefix, group in (groups | dict(self.estimators)).items() if group}

    @property
    def held_out_rows(self) -> HeldOutRows | None:
        return self.rows.held_out if self.rows else None

    @property
    def has_clusters(self) -> bool:
        return bool(self.metadata.metrics.kmeans)

    def find_estimator[T: Estimator](self, estimator_type: type[T]) -> T | None:
        """The default estimator of `estimator_type`, if there is one."""
        matches = (estimator for estimator in self.estimators.values() if isinstance(estimator, estimator_type))
        return next(matches, None)

    def get_predictor(self, name: str = "network") -> Estimator:
        if estimator := self.estimators.get(name) or (self.network if name == "network" else None):
            return estimator
        if self.network:
            raise NotFoundError(f"This version has no estimator named {name}: use another, or train again.")
        raise ConflictError(f"{self.metadata.model} was trained without a target, so it cannot predict: use cluster.")

    def get_clusterer(self, k: int | None = None) -> KMeansClusterer:
        """The clustering with `k` clusters, by default the first."""
        estimator = self.estimators.get(f"kmeans.{k}") if k else self.find_estimator(KMeansClusterer)
        if isinstance(estimator, KMeansClusterer):
            return estimator
        if available := " or ".join(map(str, self.metadata.metrics.kmeans)):
            raise NotFoundError(f"This version has no k = {k}: use {available}, or train again with that k.")
        raise ConflictError(f"{self.metadata.model} was trained without clusters: use predict, or train again with k.")

    def get_drift_reference(self) -> DriftReference:
        if not self.drift:
            raise ConflictError(
                f"Version {self.metadata.version} of {self.metadata.model} has no histograms of its training rows, "
                "which drift needs: retrain the model."
            )
        return self.drift

    def replace_metadata(self, **changes: object) -> Self:
        return replace(self, metadata=self.metadata.model_copy(update=changes))
