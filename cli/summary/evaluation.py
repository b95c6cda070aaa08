"""A network's figures on its test rows."""

import math

from iris_service.cli.terminal import MAX_CLASS_COLUMNS, print_table, print_text
from iris_service.core.schema import Schema
from iris_service.models.metadata import Comparison
from iris_service.models.metrics import Metrics
from iris_service.training.evaluation.metrics import get_loss_name
from iris_service.training.report.scores import format_scores

_TOP_FEATURE_COUNT = 5
_LISTED_THRESHOLDS = 0.05, 0.1, 0.3, 0.5, 0.7, 0.9


def print_scores(schema: Schema, metrics: Metrics) -> None:
    print_text(f"The task is {schema.task} on {schema.target or 'the target'}", "bold")
    if scores := format_scores(metrics):
        print_table(["", "Latest rows" if schema.time else "Test rows", "Baseline"], scores)
    else:
        print_text()


def print_importance(schema: Schema, metrics: Metrics) -> None:
    if top_features := list(metrics.importance.items())[:_TOP_FEATURE_COUNT]:
        digits = max(0, 2 - math.floor(math.log10(max(top_features[0][1], 1e-9))))
        rows = ([name, f"{value:z,.{digits}f}"] for name, value in top_features)
        print_table(["Top features", f"Rise in {get_loss_name(schema)} when permuted"], rows)


def print_classes(schema: Schema, metrics: Metrics) -> None:
    """The confusion matrix, with each class's precision and recall, and the table of thresholds."""
    if not metrics.network or len(schema.classes) > MAX_CLASS_COLUMNS:
        return
    confusion = metrics.network.confusion
    rows = []
    for index, (name, counts) in enumerate(zip(schema.classes, confusion, strict=True)):
        totals = sum(row[index] for row in confusion), sum(counts)
        rows.append([name, *counts, *(f"{counts[index] / total:.1%}" if total else "" for total in totals)])
    print_table(["Actual \\ predicted", *schema.classes, "Precision", "Recall"], rows)
    if metrics.thresholds:
        threshold_rows = (
            [
                f"{row.threshold:g}" + (" (in use)" if row.threshold == (schema.threshold or 0.5) else ""),
                f"{row.precision:.1%}" if row.positive_rate else "",
                f"{row.recall:.1%}",
            ]
            for row in metrics.thresholds
            if row.threshold in (*_LISTED_THRESHOLDS, schema.threshold)
        )
        print_table([f"Threshold for {schema.positive_class}", "Precision", "Recall"], threshold_rows)


def print_comparison(schema: Schema, comparison: Comparison | None) -> None:
    if not comparison:
        return
    losses_by_title = {"The live version's": comparison.live_rows, "This version's": comparison.new_rows}
    rows = [
        [f"{title} test rows", f"{losses.candidate:,.5g}", f"{losses.live:,.5g}"]
        for title, losses in losses_by_title.items()
        if losses
    ]
    if rows:
        print_table([f"The {get_loss_name(schema)} on", "This version", "Live"], rows)
