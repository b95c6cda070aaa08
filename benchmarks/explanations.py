"""Explanations beside shap's permutation explainer, on the same network and background, at the same error."""

from functools import partial

import numpy as np
import shap

from benchmarks.data import decode_rows, fit_model
from benchmarks.suite import load_tables
from benchmarks.timing import measure_interleaved, measure_seconds
from iris_service.service.loaded_model import LoadedModel

_TABLE_NAMES = "titanic", "california_housing", "diamonds", "telco_churn", "vehicle", "sick"
_ROW_COUNT = 40
_REFERENCE_PERMUTATIONS = 100
_MAX_EXACT_FEATURES = 10
_PILOT_PERMUTATIONS = 8
_TARGET_ERROR = 0.01  # Where ours is exact, shap only has to come this close.


def _explain_with_shap(version, rows, permutation_count, seed=0):
    """Of the last class or of the value. A `permutation_count` of None is the exact method."""

    def predict_rows(x):
        return version.network.predict_target(np.asarray(x))[-1]

    masker = shap.maskers.Independent(version.background.rows)
    if permutation_count is None:
        return shap.explainers.Exact(predict_rows, masker)(rows, silent=True).values
    max_evals = permutation_count * (2 * rows.shape[1] + 1)
    return shap.explainers.Permutation(predict_rows, masker, seed=seed)(rows, max_evals=max_evals, silent=True).values


def compare_explainers(version, frame):
    model = LoadedModel(version, b"")
    rows = decode_rows(version.schema, frame)
    explain_rows = partial(model.explainer.explain_rows, rows, np.full(len(rows), len(version.network.labels) - 1))
    reference_count = None if rows.shape[1] <= _MAX_EXACT_FEATURES else _REFERENCE_PERMUTATIONS
    expected = _explain_with_shap(version, rows, reference_count, seed=1)

    def compute_error(values):
        return np.linalg.norm(values - expected) / np.linalg.norm(expected)

    error = compute_error(explain_rows()[1:].T)
    pilot_error = compute_error(_explain_with_shap(version, rows, _PILOT_PERMUTATIONS, seed=2))
    # The error falls with the square root of the number of permutations.
    count = max(1, round(_PILOT_PERMUTATIONS * (pilot_error / max(error, _TARGET_ERROR)) ** 2))
    peer_error = compute_error(_explain_with_shap(version, rows, count))
    seconds, peer_seconds = measure_interleaved(
        partial(measure_seconds, explain_rows),
        partial(measure_seconds, _explain_with_shap, version, rows, count),
        rounds=3,
    )
    if error > _TARGET_ERROR:  # A whole number of permutations cannot match our error.
        peer_seconds *= (peer_error / error) ** 2
    times = f"{1000 * seconds / len(rows):.1f} | {1000 * peer_seconds / len(rows):.1f}"
    return f"{rows.shape[1]} | {error:.1%} | {peer_error:.1%} | {times} | {peer_seconds / seconds:.1f}×"


def measure_explanations(suite_directory):
    print("\n| Table | Features | Error | shap | ms a row | shap | Ratio |\n|---|---|---|---|---|---|---|")
    for entry, frame in load_tables(suite_directory, _TABLE_NAMES):
        version = fit_model(frame[_ROW_COUNT:], "table", target=entry.target, task=entry.task)
        print(f"| {entry.table} | {compare_explainers(version, frame[:_ROW_COUNT])} |", flush=True)
