"""The data of the report's plots of test rows and of feature importance. plots.js draws them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from iris_service.core.arrays import FloatArray
from iris_service.core.schema import Schema
from iris_service.models.training_rows import MAX_SAMPLE_ROWS, HeldOutRows
from iris_service.training.evaluation.metrics import compute_ranking_curves, get_loss_name
from iris_service.training.report.figures import Figure

_MAX_CURVES = 8
_MAX_CURVE_POINTS = 300
_CALIBRATION_BINS = 10
_MIN_BIN_ROWS = 10
_MAX_BARS = 12
_DIAGONAL = [[0, 0], [1, 1]]
_UNIT_RANGES = [[-0.02, 1.02]] * 2


def build_diagnostics(schema: Schema, held_out: HeldOutRows) -> list[tuple[str, Figure]]:
    """Titled figures, as the task calls for."""
    if not schema.classes:
        return _build_error_plots(schema, held_out)
    return [*_build_ranking_plots(schema, held_out), ("Calibration", _build_calibration_plot(schema, held_out))]


def build_importance_plot(schema: Schema, importance: dict[str, float]) -> Figure:
    names = list(importance)[:_MAX_BARS]
    return {
        "type": "bars",
        "xTitle": f"rise in {get_loss_name(schema)} when permuted",
        "names": names,
        "values": [importance[name] for name in names],
    }


def _build_ranking_plots(schema: Schema, held_out: HeldOutRows) -> list[tuple[str, Figure]]:
    labels, weights = held_out.test.labels, held_out.test_weights
    class_indices = [schema.positive_index] if schema.positive_class else range(len(schema.classes))[:_MAX_CURVES]
    roc_series, precision_series = [], []
    for index in class_indices:
        if curves := compute_ranking_curves(held_out.predictions[index], labels == index, weights):
            roc_series.append(_create_line(index, np.r_[0, curves.false_positive_rates], np.r_[0, curves.recalls]))
            precision_series.append(
                _create_line(index, np.r_[0, curves.recalls], np.r_[curves.precisions[0], curves.precisions])
            )
    if not roc_series:
        return []
    roc = _create_chart("false positive rate", "recall", roc_series, _DIAGONAL, ranges=_UNIT_RANGES)
    precision = _create_chart("recall", "precision", precision_series, None, ranges=_UNIT_RANGES)
    if schema.positive_class:
        prevalence = np.average(labels == schema.positive_index, weights=weights)
        precision["reference"] = [[0, prevalence], [1, prevalence]]
        roc["caption"] = precision["caption"] = (
            f"For the class {schema.positive_class}. The dashed line is the baseline."
        )
    else:
        roc["legend"] = precision["legend"] = list(class_indices)
    return [("ROC", roc), ("Precision against recall", precision)]


def _build_calibration_plot(schema: Schema, held_out: HeldOutRows) -> Figure:
    probabilities, labels, weights = held_out.predictions, held_out.test.labels, held_out.test_weights
    if schema.positive_class:
        scores, is_positive = probabilities[schema.positive_index], labels == schema.positive_index
        titles = f"predicted probability of {schema.positive_class}", "observed frequency"
    else:
        scores, is_positive = probabilities.max(axis=0), labels == probabilities.argmax(axis=0)
        titles = "probability of the predicted class", "accuracy"
    bins = (scores.clip(0, 1) * _CALIBRATION_BINS).astype(np.int64).clip(max=_CALIBRATION_BINS - 1)
    is_plotted = np.bincount(bins) >= _MIN_BIN_ROWS
    totals, *sums = (np.bincount(bins, weights * values)[is_plotted] for values in (1, scores, is_positive))
    series = {"x": (sums[0] / totals).tolist(), "y": (sums[1] / totals).tolist(), "mode": "lines+markers"}
    caption = f"Bins of {_MIN_BIN_ROWS} or more test rows. On the dashed line, probabilities are right."
    return _create_chart(*titles, [series], _DIAGONAL, ranges=_UNIT_RANGES, caption=caption)


def _build_error_plots(schema: Schema, held_out: HeldOutRows) -> list[tuple[str, Figure]]:
    stride = math.ceil(len(held_out.targets) / MAX_SAMPLE_ROWS)
    targets, values = held_out.targets[::stride], held_out.predictions[0, ::stride]
    low, high, title = values.min(), values.max(), f"predicted {schema.target}"
    actual, residuals = (
        [{"x": values.tolist(), "y": y.tolist(), "mode": "markers"}] for y in (targets, targets - values)
    )
    return [
        (
            "Actual against predicted",
            _create_chart(title, f"actual {schema.target}", actual, [[low, low], [high, high]]),
        ),
        ("Residuals", _create_chart(title, "actual − predicted", residuals, [[low, 0], [high, 0]])),
    ]


def _create_line(class_index: int, x: FloatArray, y: FloatArray) -> dict[str, Any]:
    """The points are evenly spaced along the line, which keeps the steep start of a rare class's curve."""
    lengths = np.r_[0, np.hypot(np.diff(x), np.diff(y)).cumsum()]
    indices = np.unique(lengths.searchsorted(np.linspace(0, lengths[-1], _MAX_CURVE_POINTS)))
    return {"x": x[indices].round(4).tolist(), "y": y[indices].round(4).tolist(), "mode": "lines", "group": class_index}


def _create_chart(
    x_title: str,
    y_title: str,
    series: list[dict[str, Any]],
    reference: Sequence[Sequence[float]] | None,
    **options: Any,
) -> Figure:
    return {"type": "chart", "xTitle": x_title, "yTitle": y_title, "series": series, "reference": reference, **options}
