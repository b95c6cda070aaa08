"""Both kinds of error of `drift` and of `evaluate`, on a directory of tables as `suite.py` describes."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np

from benchmarks.data import decode_rows, decode_targets, fit_model
from benchmarks.suite import load_tables
from iris_service.models.drift.histograms import select_predictions
from iris_service.models.drift.report import build_drift_report
from iris_service.training.degradation import LabelledRows, evaluate_rows

_SEEDS = range(300, 303)
_BATCH_COUNTS = {100: 100, 1000: 100, 10_000: 10, 1_000_000: 1}  # By a batch's rows, for each seed.
_SHIFTED_ROWS = 1000
_SHIFTED_BATCHES = 100
_LABELLED_ROWS = 1000
_LABELLED_BATCHES = 20


def sample_indices(population, row_count, rng):
    """Distinct rows where there are enough, and otherwise a sample with replacement."""
    return rng.choice(population, row_count, replace=row_count > population)


def measure_round(arguments):
    """Train on half of a table. Return each column's rate, for batches from the other half."""
    (entry, frame), seed = arguments
    rng = np.random.default_rng(seed)
    frame = frame.sample(frac=1, random_state=seed)
    version = fit_model(frame[: len(frame) // 2], "table", target=entry.target, task=entry.task, seed=seed)
    schema = version.schema
    test_frame = frame[len(frame) // 2 :]
    rows, targets = decode_rows(schema, test_frame), decode_targets(schema, test_frame)
    predictions = select_predictions(schema, version.network.predict(rows))

    def has_alarm(row_count):
        indices = sample_indices(len(rows), row_count, rng)
        return build_drift_report(version, version.drift.count_rows(rows[indices], predictions[indices])).drifted

    def is_shift_detected():
        """The shifted feature itself must be named."""
        index = rng.choice([index for index in schema.find_features("number") if np.nanstd(rows[:, index])])
        batch = rows[sample_indices(len(rows), _SHIFTED_ROWS, rng)]
        batch[:, index] += rng.choice([-0.5, 0.5]) * np.nanstd(rows[:, index])
        return (
            build_drift_report(version, version.drift.count_rows(batch)).features[schema.feature_names[index]].drifted
        )

    def is_degraded(shuffled_fraction):
        indices = rng.permutation(len(rows))[:_LABELLED_ROWS]
        is_shuffled = rng.random(len(indices)) < shuffled_fraction
        batch_targets = np.where(is_shuffled, rng.permutation(targets[indices]), targets[indices])
        labelled = LabelledRows(rows[indices], batch_targets, version.network.predict_target(rows[indices]), None)
        return evaluate_rows(version, labelled, 0).degraded

    degraded_rates = [np.mean([is_degraded(fraction) for _ in range(_LABELLED_BATCHES)]) for fraction in (0, 0.3)]
    alarm_rates = [np.mean([has_alarm(size) for _ in range(count)]) for size, count in _BATCH_COUNTS.items()]
    return [*alarm_rates, np.mean([is_shift_detected() for _ in range(_SHIFTED_BATCHES)]), *degraded_rates]


def measure_drift(suite_directory):
    tables = list(load_tables(suite_directory))
    with ProcessPoolExecutor(2) as pool:
        rates = np.reshape(list(pool.map(measure_round, product(tables, _SEEDS))), (len(tables), len(_SEEDS), -1))
    headings = ["Table", "Training rows", *(f"Alarms, {size:,}" for size in _BATCH_COUNTS), "Shift found"]
    headings += ["Degraded, fresh", "Degraded, shuffled"]
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    titles = [f"{entry.table} | {len(frame) // 2:,}" for entry, frame in tables]
    for title, values in zip([*titles, "All |"], [*rates.mean(axis=1), rates.mean(axis=(0, 1))], strict=True):
        print(f"| {title} | {' | '.join(f'{value:.1%}' for value in values)} |")
