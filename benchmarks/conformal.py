"""Prediction sets and intervals beside MAPIE's split method, on a directory of tables as `suite.py` describes.

MAPIE wraps our own network. It needs rows of its own to calibrate on, so it gets half of the held-out rows, and is
tested on the other half, both ways round. We are tested on the same rows, and calibrate on none of them.
"""

import json
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from mapie.classification import SplitConformalClassifier
from mapie.regression import SplitConformalRegressor
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from benchmarks.data import fit_model
from benchmarks.suite import load_tables
from iris_service.service.inference import InferenceSession
from iris_service.service.loaded_model import LoadedModel
from iris_service.service.options import PredictOptions

_COVERAGE = 0.9
_FOLD_COUNT = 5


class _FittedNetwork(BaseEstimator):
    def __init__(self, network):
        self.network = network
        self.classes_ = np.arange(len(network.labels))

    def fit(self, x, y):
        return self


class _Classifier(ClassifierMixin, _FittedNetwork):
    def predict_proba(self, x):
        return self.network.predict_target(x).T

    def predict(self, x):
        return self.predict_proba(x).argmax(axis=1)


class _Regressor(RegressorMixin, _FittedNetwork):
    def predict(self, x):
        return self.network.predict_target(x)[0]


def _score_mapie(network, rows, targets):
    """Whether each row is covered, and its set's size or its interval's width."""
    halves = np.arange(len(rows)) % 2
    is_covered, sizes = np.zeros((2, len(rows)))
    for is_test in halves == 0, halves == 1:
        x, y = rows[is_test], targets[is_test]
        if network.schema.classes:
            peer = SplitConformalClassifier(_Classifier(network), _COVERAGE)
            sets = peer.conformalize(rows[~is_test], targets[~is_test]).predict_set(x)[1][:, :, 0]
            is_covered[is_test], sizes[is_test] = sets[np.arange(len(y)), y], sets.sum(axis=1)
        else:
            peer = SplitConformalRegressor(_Regressor(network), _COVERAGE)
            low, high = peer.conformalize(rows[~is_test], targets[~is_test]).predict_interval(x)[1][:, :, 0].T
            is_covered[is_test], sizes[is_test] = (low <= y) & (y <= high), high - low
    return is_covered, sizes


def _evaluate_fold(entry, frame, fold):
    is_test = np.arange(len(frame)) % _FOLD_COUNT == fold
    version = fit_model(frame[~is_test], "table", target=entry.target, task=entry.task)
    session = InferenceSession(LoadedModel(version, b""), PredictOptions(coverage=_COVERAGE, missing="impute"), [])
    batch = session.decode_records(json.loads(frame[is_test].to_json(orient="records")))
    arrays = session.predict(batch).arrays
    if classes := version.schema.classes:
        targets = frame[entry.target][is_test].map(classes.index).to_numpy()
        ours = (arrays["prediction_set"] == targets).any(axis=0), (arrays["prediction_set"] >= 0).sum(axis=0)
    else:
        targets, (low, high) = frame[entry.target][is_test].to_numpy(float), arrays["interval"]
        ours = (low <= targets) & (targets <= high), high - low
    with warnings.catch_warnings(action="ignore"):
        return np.array([*ours, *_score_mapie(version.network, batch.numbers, targets)])


def _evaluate_table(table):
    entry, frame = table
    return entry.table, np.hstack([_evaluate_fold(entry, frame, fold) for fold in range(entry.folds)]).mean(axis=1)


def measure_coverage(suite_directory):
    print("\n| Table | Coverage | MAPIE | Size | MAPIE | Ratio |\n|---|---|---|---|---|---|")
    with ProcessPoolExecutor(2) as pool:
        for name, (coverage, size, peer_coverage, peer_size) in pool.map(_evaluate_table, load_tables(suite_directory)):
            sizes = " | ".join(f"{value:,.0f}" if value >= 100 else f"{value:.3f}" for value in (size, peer_size))
            print(f"| {name} | {coverage:.1%} | {peer_coverage:.1%} | {sizes} | {size / peer_size:.2f} |", flush=True)
