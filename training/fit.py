"""From a dataset to a version: run each trainer, and assemble the metadata."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np

from iris_service.core.arrays import IntArray
from iris_service.core.schema import MAX_NAME_LENGTH, Schema
from iris_service.models.drift.binning import fit_drift_reference
from iris_service.models.explanations import Background
from iris_service.models.kmeans import KMeansClusterer
from iris_service.models.metadata import Data, Ignored, LeftOutRow, VersionMetadata
from iris_service.models.metrics import Metrics
from iris_service.models.training_rows import EarlyCentroids, RowSample, TrainingRows
from iris_service.models.version import ModelVersion
from iris_service.tables.dataset import Dataset
from iris_service.tables.names import normalize_name
from iris_service.training.background import fit_background
from iris_service.training.evaluation.calibration import fit_calibration
from iris_service.training.evaluation.holdout import Holdout
from iris_service.training.evaluation.importance import compute_importance
from iris_service.training.evaluation.metrics import score_baseline, score_predictions, score_thresholds
from iris_service.training.evaluation.warnings import list_warnings
from iris_service.training.overview import compute_range, select_plot_features
from iris_service.training.presets import Preset
from iris_service.training.settings import TrainingSettings
from iris_service.training.trainers.context import TrainedEstimator, TrainingContext
from iris_service.training.trainers.plan import plan_stages

type StageCallback = Callable[[str, float], None]  # Takes the stage's name, and the fraction of all work that is done.

_START_FRACTION = 0.1
_EVALUATION_FRACTION = 0.92
SAVING_FRACTION = 0.97
_MAX_LISTED_SKIPPED_ROWS = 100
_PLOT_QUANTILES = 0.25, 0.5, 0.75


def fit_version(
    model_name: str,
    dataset: Dataset,
    preset: Preset,
    settings: TrainingSettings,
    on_progress: StageCallback,
    is_built_in: bool,
) -> ModelVersion:
    schema = dataset.schema
    order = _get_fitting_order(schema, settings)
    context = TrainingContext(dataset.reorder_features(order), preset, settings)
    results = _run_stages(context, on_progress)
    network, holdout = next(
        ((result.estimator, result.holdout) for result in results.values() if result.holdout), (None, None)
    )
    if holdout:
        on_progress("evaluating", _EVALUATION_FRACTION)
    rng = np.random.default_rng(settings.seed)
    sample = context.sample_rows()
    metadata = VersionMetadata(
        model=model_name,
        version=0,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        settings=settings.dump_effective(schema.task),
        data=_describe_dataset(dataset, context, is_built_in),
        metrics=_collect_metrics(results, _evaluate_holdout(holdout, rng) if holdout else {}),
        warnings=list_warnings(context.partition, holdout, rng),
        ranges={
            schema.features[index].name: compute_range(dataset.rows[:, index])
            for index in schema.find_features("number")
        },
        plane=list(preset.plot_features) or _select_plane(context, results),
    )
    version = ModelVersion(
        metadata,
        context.schema,
        context.scaler,
        estimators={name: result.estimator for name, result in results.items()},
        calibration=fit_calibration(holdout, rng) if holdout else None,
        background=fit_background(network, sample.rows) if network else None,
        rows=TrainingRows(sample, holdout.sample_rows(rng) if holdout else None, _collect_early_centroids(results)),
    )
    version = _reorder_features(version, schema, np.argsort(order))
    return replace(version, drift=fit_drift_reference(version.main_estimator, dataset.rows, context.partition.groups))


def _get_fitting_order(schema: Schema, settings: TrainingSettings) -> list[int]:
    """Sorting by name makes the model independent of the file's column order, bit for bit."""
    names = schema.feature_names
    indices = list(range(len(names)))
    if schema.common_unit or settings.recipe == "classic":  # Features with a unit have a preset's fixed order.
        return indices
    return sorted(indices, key=lambda index: (normalize_name(names[index]), names[index]))


def _reorder_features(version: ModelVersion, schema: Schema, order: IntArray) -> ModelVersion:
    """`schema` has the version's features, indexed with `order`."""
    assert version.rows
    number_order = order[schema.find_features("number")].argsort().argsort()
    scaler = version.scaler.reorder_numbers(number_order)
    estimators = {
        name: estimator.reorder_numbers(number_order, schema=schema, scaler=scaler)
        for name, estimator in version.estimators.items()
    }
    sample, held_out = version.rows.sample, version.rows.held_out
    rows = TrainingRows(
        _reorder_columns(sample, order),
        held_out and replace(held_out.reorder_numbers(number_order), test=_reorder_columns(held_out.test, order)),
        {k: centroids.reorder_numbers(number_order) for k, centroids in version.rows.early_centroids.items()},
    )
    background = version.background and _reorder_columns(version.background, order)
    return replace(version, schema=schema, scaler=scaler, estimators=estimators, background=background, rows=rows)


def _reorder_columns[Group: (RowSample, Background)](group: Group, order: IntArray) -> Group:
    return replace(group, rows=group.rows[:, order])


def _run_stages(context: TrainingContext, on_progress: StageCallback) -> dict[str, TrainedEstimator]:
    stages = plan_stages(context)
    fraction_per_weight = (_EVALUATION_FRACTION - _START_FRACTION) / sum(stage.weight for stage in stages)
    results = {}
    start = _START_FRACTION
    for stage in stages:
        span = stage.weight * fraction_per_weight
        report_progress = partial(_report_stage_progress, on_progress, stage.title, start, span)
        report_progress(0)
        results[stage.estimator_name] = stage.train(context, report_progress)
        start += span
    return results


def _report_stage_progress(on_progress: StageCallback, title: str, start: float, span: float, fraction: float) -> None:
    on_progress(title, start + span * min(fraction, 1))


def _evaluate_holdout(holdout: Holdout, rng: np.random.Generator) -> dict[str, Any]:
    """Fields of `Metrics`."""
    schema = holdout.partition.dataset.schema
    return {
        "test": score_predictions(schema, holdout.predictions, holdout.targets),
        "baseline": score_baseline(schema, holdout.baseline_predictions, holdout.targets),
        "importance": compute_importance(holdout, rng),
        "thresholds": score_thresholds(schema, holdout.predictions, holdout.labels) if schema.positive_class else [],
    }


def _collect_metrics(results: Mapping[str, TrainedEstimator], test_fields: dict[str, Any]) -> Metrics:
    fields: dict[str, Any] = {"network": None, "neuron": None, "kmeans": {}, **test_fields}
    for result in results.values():
        for path, metrics in result.metrics.items():
            name, _, suffix = path.partition(".")
            fields[name] = fields[name] | {suffix: metrics} if suffix else metrics
    return Metrics.model_validate(fields)


def _collect_early_centroids(results: Mapping[str, TrainedEstimator]) -> dict[int, EarlyCentroids]:
    return {group.early_means.shape[1]: group for result in results.values() if (group := result.early_centroids)}


def _select_plane(context: TrainingContext, results: Mapping[str, TrainedEstimator]) -> list[str]:
    sample_indices = context.sample_indices(len(context.labels))
    groups, number_indices = context.labels[sample_indices], context.encoder.number_indices
    if context.schema.task == "regression":
        targets = context.dataset.targets[context.input_indices[sample_indices]]
        groups = np.quantile(targets, _PLOT_QUANTILES).searchsorted(targets)
    elif isinstance(clusterer := next(iter(results.values())).estimator, KMeansClusterer):
        groups = clusterer.parameters.assign_clusters(context.x[:, sample_indices])
    indices = select_plot_features(context.scaled[: len(number_indices), sample_indices], groups)
    return [context.schema.features[number_indices[index]].name for index in indices]


def _describe_dataset(dataset: Dataset, context: TrainingContext, is_built_in: bool) -> Data:
    schema = dataset.schema
    digest = hashlib.sha256()
    for column in context.dataset.rows.T:
        digest.update(np.where(np.isnan(column), np.nan, column).data)  # NaN has many bit patterns.
    targets = dataset.targets if schema.task == "regression" else context.all_labels
    categories = [name for feature in context.schema.features for name in feature.categories]
    digest.update(targets.tobytes() + "\0".join([*schema.classes, *categories]).encode())
    return Data(
        rows=len(dataset.rows),
        skipped=len(dataset.skipped_row_numbers),
        skipped_rows=dataset.skipped_row_numbers[:_MAX_LISTED_SKIPPED_ROWS],
        left_out=[LeftOutRow(row=row_number, reason=reason) for row_number, reason in dataset.left_out_rows.items()],
        duplicate_rows=int(context.partition.is_copy.sum()),
        features=schema.feature_names,
        types=schema.feature_types,
        task=schema.task,
        target=schema.target,
        classes=list(schema.classes),
        positive_class=schema.positive_class,
        ignored=[Ignored(column=name[:MAX_NAME_LENGTH], reason=reason) for name, reason in dataset.ignored_columns],
        source="built-in" if is_built_in else "user",
        encoding=dataset.encoding,
        sha256=digest.hexdigest(),
    )
