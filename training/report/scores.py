"""The metrics as text, for the report and the terminal summary."""

from collections.abc import Mapping
from typing import NamedTuple

from iris_service.models.metadata import EvaluationMetrics
from iris_service.models.metrics import FeatureProfile, Metrics

_SCORE_FORMATS = {
    "log_loss": ("Log loss", ".4f"),
    "accuracy": ("Accuracy", ".1%"),
    "roc_auc": ("ROC AUC", ".3f"),
    "average_precision": ("Average precision", ".3f"),
    "rmse": ("RMSE", ",.6g"),
    "mae": ("MAE", ",.6g"),
    "r2": ("R²", "z.3f"),
}


class ScoreRow(NamedTuple):
    name: str
    test: str
    baseline: str


def format_scores(metrics: Metrics | EvaluationMetrics) -> list[ScoreRow]:
    """Empty for a cluster model, and for format 1."""
    test, baseline = dict(metrics.test or {}), dict(metrics.baseline or {})
    return [
        ScoreRow(name, format(test[key], spec), format(baseline[key], spec))
        for key, (name, spec) in _SCORE_FORMATS.items()
        if test.get(key) is not None and baseline.get(key) is not None
    ]


def format_profile(profile: Mapping[str, FeatureProfile], max_features: int) -> list[tuple[str, str, str]]:
    """Each feature's name, its value in the cluster, and the same over all rows."""
    rows = []
    for name, entry in list(profile.items())[:max_features]:
        if entry.share is None:
            rows.append((name, _format_value(entry.value), _format_value(entry.overall)))
        else:
            rows.append((name, f"{_format_value(entry.value)} ({entry.share:.0%})", f"{float(entry.overall):.0%}"))
    return rows


def _format_value(value: float | bool | str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else f"{value:z.10g}"
