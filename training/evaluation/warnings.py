"""Reasons to doubt a version's figures."""

from collections.abc import Iterator

import numpy as np

from iris_service.core.arrays import FloatArray
from iris_service.core.errors import format_names, quote_text
from iris_service.models.metadata import TrainingWarning
from iris_service.training.evaluation.holdout import Holdout
from iris_service.training.evaluation.metrics import (
    MIN_IMPROVEMENT,
    average_losses,
    compute_row_losses,
    compute_standard_error,
    describe_baseline,
    get_loss_name,
)
from iris_service.training.partition import Partition
from iris_service.training.splits import sample_stratified

_MIN_DUPLICATE_FRACTION = 0.05
_MIN_ROWS = 100
_MIN_CLASS_ROWS = 10
_MIN_TEST_ROWS = 20
_MAX_LEAK_ROWS = 5000
_MAX_LEAKS = 5
_MIN_CHANCE_ERRORS = 30  # With fewer, a feature can separate the classes by chance.
# A feature's error alone, relative to chance. Up to the second limit, it is a leak if no other feature comes close.
_LEAK_ERROR = 0.02
_ISOLATED_LEAK_ERROR = 0.2
_MIN_OTHER_ERROR = 0.6


def list_warnings(partition: Partition, holdout: Holdout | None, rng: np.random.Generator) -> list[TrainingWarning]:
    warnings = [*_find_leaks(partition, rng), *_check_baseline(holdout)] if holdout else []
    return [*warnings, *_check_duplicates(partition), *_check_row_counts(partition, holdout)]


def _find_leaks(partition: Partition, rng: np.random.Generator) -> Iterator[TrainingWarning]:
    dataset = partition.dataset
    if len(dataset.schema.features) < 2:
        return
    errors = _compute_single_feature_errors(partition, rng)
    order = np.argsort(errors, kind="stable")
    max_error = _ISOLATED_LEAK_ERROR if errors[order[1]] > _MIN_OTHER_ERROR else _LEAK_ERROR
    for index in order[errors[order] < max_error][:_MAX_LEAKS]:
        name, target = dataset.schema.features[index].name, quote_text(dataset.schema.target or "")
        yield TrainingWarning(
            code="possible_leak",
            feature=name,
            message=f"{quote_text(name)} alone nearly determines {target}. "
            "If it is not known at the time of a prediction, train again with it in ignore.",
        )


def _compute_single_feature_errors(partition: Partition, rng: np.random.Generator) -> FloatArray:
    """How much the target differs between rows that are adjacent in each feature, relative to random pairs of rows."""
    dataset = partition.dataset
    indices = np.flatnonzero(~partition.is_copy)
    indices = rng.permutation(indices[sample_stratified(dataset.labels[indices], _MAX_LEAK_ROWS, 100, rng)])
    targets = dataset.targets[indices]
    sorted_targets = (targets[column[indices].argsort(kind="stable")] for column in dataset.rows.T)
    if dataset.schema.classes:
        errors = [np.mean(values[1:] != values[:-1]) for values in sorted_targets]
        chance_error = 1 - np.square(np.bincount(dataset.labels[indices]) / len(indices)).sum()
        chance_error *= chance_error * len(indices) >= _MIN_CHANCE_ERRORS
    else:
        errors = [np.mean(np.diff(values) ** 2) for values in sorted_targets]
        chance_error = 2 * targets.var()
    return np.array(errors) / chance_error if chance_error else np.ones(len(errors))


def _check_baseline(holdout: Holdout) -> Iterator[TrainingWarning]:
    schema = holdout.partition.dataset.schema
    losses = compute_row_losses(holdout.predictions, holdout.targets)
    baseline_losses = compute_row_losses(holdout.baseline_predictions, holdout.targets)
    loss, baseline_loss = average_losses(schema, losses), average_losses(schema, baseline_losses)
    gains = baseline_losses - losses
    standard_error = compute_standard_error(gains, np.ones(len(gains)), holdout.partition.groups[holdout.indices])
    is_uncertain = gains.mean() < 2 * standard_error and loss > baseline_loss / 2
    if is_uncertain or loss > (1 - MIN_IMPROVEMENT) * baseline_loss:
        name, baseline = get_loss_name(schema), describe_baseline(schema)
        yield TrainingWarning(
            code="no_better_than_baseline",
            message=f"The test {name}, {loss:.4g}, is not clearly below the {baseline_loss:.4g} of "
            f"{baseline}: check the target, or add features or rows.",
        )


def _check_duplicates(partition: Partition) -> Iterator[TrainingWarning]:
    if partition.is_copy.mean() >= _MIN_DUPLICATE_FRACTION:
        yield TrainingWarning(
            code="duplicate_rows",
            message=f"{partition.is_copy.sum():,} of {len(partition.is_copy):,} rows repeat an earlier row's features "
            "and target. Equal rows stay on one side of the split, but add weight: "
            "remove them if they are not intended.",
        )


def _check_row_counts(partition: Partition, holdout: Holdout | None) -> Iterator[TrainingWarning]:
    classes = partition.dataset.schema.classes
    class_sizes = np.bincount(partition.dataset.labels[~partition.is_copy], minlength=len(classes))
    small_classes = [name for name, size in zip(classes, class_sizes, strict=False) if size < _MIN_CLASS_ROWS]
    if class_sizes.sum() < _MIN_ROWS:
        cause = f"The table has only {class_sizes.sum()} distinct rows"
    elif small_classes:
        cause = f"There are fewer than {_MIN_CLASS_ROWS} distinct rows of {format_names(small_classes)}"
    elif holdout and (test_count := round(len(holdout.indices) * holdout.distinct_fraction)) < _MIN_TEST_ROWS:
        cause = f"There are only {test_count} distinct test rows"
    else:
        return
    yield TrainingWarning(code="few_rows", message=f"{cause}, so the figures are imprecise: add rows.")
