"""The tuned recipe's accuracy, compared with scikit-learn on the same folds."""

import warnings

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.metrics import log_loss
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.data import FLOWERS, fit_model
from iris_service.training import tuned
from iris_service.training.presets import IRIS
from iris_service.training.promotion.decision import decide_promotion
from iris_service.training.settings import TrainingSettings

_LOWEST_DISTORTIONS = {2: 152.347952, 3: 78.851441, 4: 57.228473, 5: 46.446182, 6: 39.039987}
_REPEAT_COUNTS = {"iris": 5, "wine": 5, "breast_cancer": 3, "digits": 1}
_SEED_COUNT = 100


def cross_validate(dataset_name, repeat_count):
    """Means over 10 folds: our accuracy and log loss, the same for scikit-learn, and our outlier rate."""
    x, y = getattr(datasets, f"load_{dataset_name}")(return_X_y=True)
    splitter = RepeatedStratifiedKFold(n_splits=10, n_repeats=repeat_count, random_state=1)
    fold_results = []
    for train, test in splitter.split(x, y):
        frame = pd.DataFrame(x[train]).add_prefix("f").assign(label=y[train])
        outputs = fit_model(frame, "table", recipe="tuned").get_predictor("network").predict(x[test])
        with warnings.catch_warnings(action="ignore"):
            peer = make_pipeline(StandardScaler(), MLPClassifier(random_state=0)).fit(x[train], y[train])
        metrics = []
        for probabilities in outputs["probabilities"].T, peer.predict_proba(x[test]):
            metrics += [np.mean(probabilities.argmax(axis=1) == y[test]), log_loss(y[test], probabilities)]
        fold_results.append([*metrics, outputs["unusual"].mean()])
    return np.mean(fold_results, axis=0)


def count_optimal_seeds(k):
    x = FLOWERS[IRIS.feature_names].to_numpy().T
    histories = (
        tuned.fit_kmeans(x, k, TrainingSettings(seed=seed), lambda fraction: None) for seed in range(_SEED_COUNT)
    )
    return sum(history.distortions[-1] < _LOWEST_DISTORTIONS[k] + 1e-5 for history in histories)


def count_false_holds(live_fraction, **settings):
    """How many retrains on all the flowers are held, where the live version had `live_fraction` of them."""
    frame = FLOWERS.drop(columns="species") if "k" in settings else FLOWERS
    held_count = 0
    for seed in range(_SEED_COUNT):
        live = fit_model(frame.sample(frac=live_fraction, random_state=seed), "iris", seed=seed, **settings)
        candidate = fit_model(frame, "iris", seed=1000 + seed, **settings)
        held_count += not decide_promotion("auto", candidate, live, 2).promoted
    return held_count


def measure_quality(store_directory):
    print("\n| Table | Accuracy | scikit-learn | Log loss | scikit-learn | Unusual |\n|---|---|---|---|---|---|")
    for name, repeat_count in _REPEAT_COUNTS.items():
        accuracy, loss, peer_accuracy, peer_loss, outlier_rate = cross_validate(name, repeat_count)
        cells = " | ".join(f"{value:.3f}" for value in (accuracy, peer_accuracy, loss, peer_loss))
        print(f"| {name} | {cells} | {outlier_rate:.1%} |", flush=True)
    optimal_counts = {k: count_optimal_seeds(k) for k in _LOWEST_DISTORTIONS}
    print(f"\nSeeds of {_SEED_COUNT} that reach the lowest distortion: {optimal_counts}")
    for title, settings in ("classification", {}), ("clustering", {"k": 3}):
        same_count, more_count = count_false_holds(1.0, **settings), count_false_holds(0.7, **settings)
        print(f"False holds, {title}: {same_count} on the same data, {more_count} on more data", flush=True)
