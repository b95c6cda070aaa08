"""Building a dataset from a table, the settings and the live version, and checking that it can be trained on."""

from collections.abc import Collection

import numpy as np
import polars as pl

from iris_service.core.arrays import FloatArray
from iris_service.core.errors import InvalidInputError, format_names, quote_text
from iris_service.core.limits import ModelLimits
from iris_service.core.schema import DateOrder, Feature, Schema
from iris_service.models.decisions import select_positive_class
from iris_service.models.scaler import MIN_SCALE
from iris_service.tables.cells import is_number
from iris_service.tables.dataset import (
    Dataset,
    check_names,
    complete_features,
    decode_columns,
    decode_groups,
    read_all_rows,
)
from iris_service.tables.matching import FeatureSource
from iris_service.tables.profiles import ColumnProfile
from iris_service.tables.table import Table
from iris_service.tables.targets import decode_classes
from iris_service.training.columns import ColumnPlan
from iris_service.training.presets import Preset
from iris_service.training.settings import TrainingSettings

_MIN_CLASS_ROWS = 3  # One row to test, and two to cross-validate.
_MIN_REGRESSION_ROWS = 10
_FEATURE_REMEDIATION = "correct it, list it in missing_values, or set types or ignore for the column"
_TARGET_REMEDIATION = "correct it, list it in missing_values, or set task to classification"


def prepare_dataset(
    table: Table,
    preset: Preset,
    settings: TrainingSettings,
    limits: ModelLimits,
    max_rows: int | None = None,
    live: Schema | None = None,
) -> Dataset:
    return decode_dataset(ColumnPlan(table, read_all_rows(table, max_rows), preset, settings, live), limits)


def decode_dataset(plan: ColumnPlan, limits: ModelLimits) -> Dataset:
    """Rows without a target are skipped. So are rows with a missing cell, where the preset fixes the features."""
    table, rows, preset, settings = plan.table, plan.rows, plan.preset, plan.settings
    live, missing_values, roles, task = plan.inherited_schema, plan.missing_values, plan.roles, plan.task
    limits.check_count("The table", len(roles.features), "features", "set features or ignore")
    settings.require_applicable(task)

    classes: list[str] = []
    if not roles.target:
        targets = np.zeros(rows.height)
    elif task == "regression":
        target_feature = Feature.model_construct(name=roles.target.name or "the target")
        source = FeatureSource(roles.target.index)
        columns = decode_columns(table, rows, [target_feature], [source], missing_values, None, _TARGET_REMEDIATION)
        targets = columns.rows[:, 0]
    else:
        live_classes = live.classes if live else ()
        classes, targets = decode_classes(
            table, rows, roles.target, missing_values, preset.canonicalize_class, live_classes, limits
        )
        check_names(classes)
    features, values = decode_columns(
        table, rows, roles.features, roles.sources, missing_values, settings.date_order, _FEATURE_REMEDIATION
    )
    date_order = settings.date_order or next(filter(None, (feature.date_order for feature in features)), None)

    is_kept = ~np.isnan(targets)
    if any(feature.unit for feature in features):
        is_kept &= ~np.isnan(values[:, [bool(feature.unit) for feature in features]]).any(axis=1)
    if not is_kept.any():
        raise InvalidInputError("Every row lacks its target or a measurement: fill them in, or check target.")
    if not is_kept.all():
        values, targets = values[is_kept], targets[is_kept]
    positive_class, threshold = _select_decision_rule(classes, targets, preset, settings, live)
    schema = Schema(
        features=complete_features(features, values),
        task=task,
        target=roles.target.name if roles.target else None,
        classes=tuple(classes),
        missing_values=None if missing_values is None else tuple(missing_values),
        positive_class=positive_class,
        threshold=threshold,
        group=roles.group.name if roles.group else None,
        time=roles.time.name if roles.time else None,
    )
    dataset = Dataset(
        schema,
        values,
        targets,
        row_numbers=np.flatnonzero(is_kept) + 1,
        skipped_row_numbers=(np.flatnonzero(~is_kept) + 1).tolist(),
        left_out_rows=dict(sorted(table.left_out_rows.items())),
        ignored_columns=[(table.column_names[index], reason) for index, reason in roles.ignore_reasons.items()],
        encoding=table.encoding,
        groups=decode_groups(rows.to_series(roles.group.index), missing_values)[is_kept] if roles.group else None,
        times=_decode_times(table, rows, roles.time, missing_values, date_order)[is_kept] if roles.time else None,
    )
    _check_dataset(dataset)
    return dataset


def _decode_times(
    table: Table,
    rows: pl.DataFrame,
    column: ColumnProfile,
    missing_values: Collection[str] | None,
    date_order: DateOrder | None,
) -> FloatArray:
    if column.type not in ("number", "datetime") or column.is_empty:
        raise InvalidInputError(
            f"time names {quote_text(column.name)}, which holds neither dates nor numbers: use another, or set types."
        )
    feature, source = Feature.model_construct(name=column.name or "time", type=column.type), FeatureSource(column.index)
    remediation = "correct it, or list it in missing_values"
    return decode_columns(table, rows, [feature], [source], missing_values, date_order, remediation).rows[:, 0]


def _select_decision_rule(
    classes: list[str], targets: FloatArray, preset: Preset, settings: TrainingSettings, live: Schema | None
) -> tuple[str | None, float | None]:
    """Return the positive class and the threshold. The live version's threshold applies only to its own class."""
    if len(classes) != 2:
        if unused := settings.format_explicit(("positive_class", "threshold")):
            raise InvalidInputError(f"{unused} needs two classes, and the target has {len(classes)}: leave it out.")
        return None, None
    if settings.positive_class:
        if (index := preset.find_class(classes, settings.positive_class)) is None:
            raise InvalidInputError(f"positive_class must be one of {format_names(classes)}.")
        positive_class: str | None = classes[index]
    elif live and set(live.classes) == set(classes):
        positive_class = live.positive_class
    else:
        positive_class = select_positive_class(classes, np.bincount(targets.astype(np.int64), minlength=2).tolist())
    live_threshold = live.threshold if live and live.positive_class == positive_class else None
    return positive_class, settings.threshold or live_threshold


def _check_dataset(dataset: Dataset) -> None:
    schema, target = dataset.schema, quote_text(dataset.schema.target or "")
    for index in schema.find_features("number"):
        _check_spread(quote_text(schema.features[index].name), dataset.rows[:, index])
    if schema.task == "classification":
        _check_classes(dataset)
    elif schema.task == "regression":
        _check_spread(target, dataset.targets)
        if len(dataset.targets) < _MIN_REGRESSION_ROWS:
            raise InvalidInputError(
                f"{target} has a value in {len(dataset.targets)} rows, "
                f"and regression needs {_MIN_REGRESSION_ROWS}: add more."
            )
        if not np.ptp(dataset.targets):
            raise InvalidInputError(f"{target} has only one value: check target, or add rows with other values.")


def _check_spread(subject: str, values: FloatArray) -> None:
    if 0 < np.fmax.reduce(values) - np.fmin.reduce(values) < 1000 * MIN_SCALE:
        raise InvalidInputError(f"The values of {subject} differ by less than 1e-47: give them in a smaller unit.")


def _check_classes(dataset: Dataset) -> None:
    classes, target, labels = dataset.schema.classes, quote_text(dataset.schema.target or ""), dataset.labels
    if len(classes) < 2:
        raise InvalidInputError(
            f"{target} has only one class, {format_names(classes)}: add another, or set task to cluster."
        )
    small_class_indices = np.flatnonzero(np.bincount(labels, minlength=len(classes)) < _MIN_CLASS_ROWS)
    if len(small_class_indices):
        names = format_names([classes[index] for index in small_class_indices])
        row_number = dataset.row_numbers[np.argmax(labels == small_class_indices[0])]
        alternative = ", or set task to regression" if all(map(is_number, classes)) else ""
        raise InvalidInputError(
            f"Too few rows to split for the class {names} (first in row {row_number} of {target}): "
            f"correct any typing error, or give each class {_MIN_CLASS_ROWS} rows or more{alternative}."
        )
