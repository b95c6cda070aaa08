"""The drift verdict. These classes are schemas in OpenAPI, so their names and fields are public."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pydantic import Field

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.errors import format_names
from iris_service.core.schema import Feature, FrozenModel
from iris_service.models.drift.histograms import UNUSED_EDGE, DriftReference
from iris_service.models.drift.statistics import (
    compute_homogeneity_p_value,
    compute_shift_p_value,
    compute_stability_index,
    estimate_effective_rows,
)
from iris_service.models.version import ModelVersion

_MIN_ROWS = 50
_MIN_SCORE = 0.1
_MAX_P_VALUE = 0.01


class Shares(FrozenModel):
    training: float
    observed: float


class DriftBin(Shares):
    name: str


class ColumnDrift(FrozenModel):
    drifted: bool = Field(description=f"Whether score is at least {_MIN_SCORE}, and p_value is below {_MAX_P_VALUE}")
    score: float = Field(description="The population stability index")
    p_value: float = Field(description="Multiplied by the number of tests")
    missing: Shares | None = Field(description="Of missing cells, for a feature")
    unseen: Shares | None = Field(description="Of values that the version does not know, for a category")
    bins: list[DriftBin]


class DriftReport(FrozenModel):
    model: str
    version: int
    drifted: bool | None = Field(description="Null if there are too few rows for a verdict")
    reason: str
    rows: int
    skipped: int = Field(0, description="A file's invalid rows, with invalid=skip")
    features: dict[str, ColumnDrift] = Field({}, description="Empty without a verdict")
    prediction: ColumnDrift | None = Field(None, description="Null if too few of the rows have one")


def build_drift_report(version: ModelVersion, counts: IntArray | None, skipped_count: int = 0) -> DriftReport:
    """`counts` is a sum of results of `DriftReference.count_rows`, or None for no rows."""
    reference, schema = version.get_drift_reference(), version.schema
    histograms, hash_counts = reference.split_counts(reference.create_empty_counts() if counts is None else counts)
    row_count = int(hash_counts.sum())
    report = DriftReport(
        model=version.metadata.model,
        version=version.metadata.version,
        drifted=None,
        reason=f"There is no verdict, as it takes {_MIN_ROWS} rows and there are {row_count}.",
        rows=row_count,
        skipped=skipped_count,
    )
    if row_count < _MIN_ROWS:
        return report

    effective_rows = estimate_effective_rows(hash_counts, float(reference.collision_rate))
    comparer = _ColumnComparer(reference, histograms, effective_rows)
    features = {feature.name: comparer.compare_feature(index, feature) for index, feature in enumerate(schema.features)}
    prediction = comparer.compare_prediction(version) if histograms[-1, 1:].sum() >= _MIN_ROWS else None
    names = sorted((name for name in features if features[name].drifted), key=lambda name: -features[name].score)
    subjects = [format_names(names)] if names else []
    if prediction and prediction.drifted:
        subjects.append("the prediction")
    reason = f"There is drift in {', and in '.join(subjects)}." if subjects else "The rows are like the training rows."
    return report.model_copy(
        update={"drifted": bool(subjects), "reason": reason, "features": features, "prediction": prediction}
    )


class _ColumnComparer:
    def __init__(self, reference: DriftReference, histograms: IntArray, effective_rows: float) -> None:
        self._reference = reference
        self._counts = np.stack([reference.counts, histograms], axis=1)  # Shape (columns, 2, bins).
        self._effective_rows = np.array([[reference.effective_rows], [effective_rows]])

    def compare_feature(self, index: int, feature: Feature) -> ColumnDrift:
        edges = self._get_edges(index)
        match feature.type:
            case "number":
                names = _format_interval_names(edges)
            case "category":
                names = ["unseen", *_format_level_names(edges[1:], feature.public_categories, len(feature.categories))]
            case "boolean":
                names = _format_level_names(edges, ["false", "true"], 2)
            case "datetime":
                names = ["present"] * (len(edges) + 1)
        column = self._compare_column(index, ["missing", *names], feature.type == "number")
        missing, unseen = (Shares(training=entry.training, observed=entry.observed) for entry in column.bins[:2])
        return column.model_copy(update={"missing": missing, "unseen": unseen if feature.type == "category" else None})

    def compare_prediction(self, version: ModelVersion) -> ColumnDrift:
        """Its bin of missing cells is left out: those rows were scored by another estimator."""
        schema, edges = version.schema, self._get_edges(-1)
        if schema.positive_class or schema.task == "regression":
            return self._compare_column(-1, _format_interval_names(edges), is_ordered=True)
        levels = schema.classes or [f"cluster {index}" for index in range(version.get_clusterer().k)]
        return self._compare_column(-1, _format_level_names(edges, levels, len(levels)), is_ordered=False)

    def _get_edges(self, index: int) -> FloatArray:
        edges: FloatArray = self._reference.edges[index]
        return edges[edges < UNUSED_EDGE]

    def _compare_column(self, index: int, names: Sequence[str], is_ordered: bool) -> ColumnDrift:
        """`names` covers the column's last bins."""
        bin_count = self._reference.bins_per_column[index]
        counts = self._counts[index, :, bin_count - len(names) : bin_count]
        row_counts = counts.sum(axis=1, keepdims=True)
        shares = counts / row_counts
        table = shares * np.minimum(row_counts, self._effective_rows)
        p_value = compute_homogeneity_p_value(table)
        if is_ordered:
            p_value = 2 * min(p_value, compute_shift_p_value(table[:, 1 - bin_count :]))
        p_value = min(1, p_value * len(self._counts))
        score = compute_stability_index(*shares)
        return ColumnDrift(
            drifted=score >= _MIN_SCORE and p_value < _MAX_P_VALUE,
            score=score,
            p_value=p_value,
            missing=None,
            unseen=None,
            bins=[
                DriftBin(name=name, training=training, observed=observed)
                for name, training, observed in zip(names, *shares.tolist(), strict=True)
            ],
        )


def _format_interval_names(edges: FloatArray) -> list[str]:
    """With the fewest digits, from four, that keep the edges distinct."""
    if not len(edges):
        return ["present"]
    for digits in range(4, 18):
        texts = [f"{float(f'{edge:.{digits}g}'):.{max(digits, 12)}g}" for edge in edges]
        if len(set(texts)) == len(texts):
            break
    return [f"below {texts[0]}", *(f"{low} to {high}" for low, high in pairwise(texts)), f"from {texts[-1]}"]


def _format_level_names(edges: FloatArray, public_names: Sequence[str], level_count: int) -> list[str]:
    bounds = [0, *map(int, np.ceil(edges).clip(0, level_count)), level_count]
    return [
        public_names[start] if end - start == 1 and start < len(public_names) else _format_group_name(end - start)
        for start, end in pairwise(bounds)
    ]


def _format_group_name(size: int) -> str:
    return "1 other" if size == 1 else f"{size:,} others"
