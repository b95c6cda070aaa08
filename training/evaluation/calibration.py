"""Fitting the conformal calibration on the test rows."""

import math

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.models.array_group import MAX_STORED_MAGNITUDE
from iris_service.models.conformal import MAX_LOG_SCALE, Calibration, ErrorScale, assign_error_slots, count_error_slots
from iris_service.models.embeddings import ColumnSplitter
from iris_service.training.evaluation.holdout import Holdout
from iris_service.training.splits import assign_folds

_STORED_RANKS = 1000
_FOLD_COUNT = 4
_MAX_SCALE_VALUES = 400_000  # Rows times terms.
_MIN_SCALE_ROWS = 2000
_MAX_BINS = 16
_ROWS_PER_BIN = 80
_MAX_ROUNDS = 20
_PRIOR_ROWS = 20
_LEARNING_RATE = 0.5
_MAX_ERROR_RATIO = 5


def fit_calibration(holdout: Holdout, rng: np.random.Generator) -> Calibration:
    error_scale = None
    if len(holdout.predictions) > 1:
        scores = -holdout.predictions[holdout.labels, np.arange(len(holdout.labels))]
    else:
        error_scale, scores = _fit_error_scale(holdout, rng)
    row_count = math.ceil(len(scores) * holdout.distinct_fraction - 1e-6)  # A copy of a row is no further evidence.
    tail_ranks = row_count + 1 - np.geomspace(1, row_count, _STORED_RANKS)
    ranks = np.unique(np.r_[np.linspace(1, row_count, _STORED_RANKS), tail_ranks].round().astype(np.int64))
    indices = (ranks * len(scores) - 1) // row_count
    return Calibration(ranks, np.sort(scores)[indices].clip(max=MAX_STORED_MAGNITUDE), error_scale)


def _fit_error_scale(holdout: Holdout, rng: np.random.Generator) -> tuple[ErrorScale, FloatArray]:
    """Return the mean of several fits, and each row's error divided by the scale from the fit that omits it."""
    splitter = ColumnSplitter(holdout.partition.dataset.schema)
    values = holdout.predictions[0]
    max_rows = max(_MIN_SCALE_ROWS, _MAX_SCALE_VALUES // (splitter.column_count + splitter.category_count + 1))
    indices = rng.permutation(len(values))[:max_rows]
    x, values, errors = holdout.rows[indices].T, values[indices], np.abs(values - holdout.targets)[indices]

    bin_count = min(max(2, len(values) // _ROWS_PER_BIN), _MAX_BINS)
    quantiles = np.arange(1, bin_count) / bin_count
    columns = (column[~np.isnan(column)] for column in [*splitter.extract_columns(x), values])
    edges = np.array([np.quantile(column if len(column) else np.zeros(1), quantiles) for column in columns])
    slots = assign_error_slots(splitter, edges, x, values)

    folds = assign_folds(errors, holdout.partition.groups[holdout.indices[indices]], _FOLD_COUNT, rng)
    log_factors = np.zeros((_FOLD_COUNT, count_error_slots(splitter, edges)))
    for fold, fold_factors in enumerate(log_factors):
        if errors[folds != fold].any():
            _boost_factors(fold_factors, slots[:, folds != fold], errors[folds != fold])
    log_scales = log_factors[folds, slots].sum(axis=0).clip(-MAX_LOG_SCALE, MAX_LOG_SCALE)
    return ErrorScale(edges, log_factors.mean(axis=0)), errors / np.exp(log_scales)


def _boost_factors(log_factors: FloatArray, slots: IntArray, errors: FloatArray) -> None:
    """Fill `log_factors`. Each round updates the term that most raises the errors' exponential likelihood."""
    slot_count, flat_slots = len(log_factors), slots.ravel()
    counts = np.bincount(flat_slots, minlength=slot_count)
    slot_terms = np.zeros(slot_count, np.int64)
    slot_terms[slots] = np.arange(len(slots))[:, None]
    # What noise alone would gain, for a term's slots and for the choice among terms.
    penalties = np.bincount(slot_terms, counts / (counts + _PRIOR_ROWS)) / 2 + np.log(len(slots)) + 1
    ratios = errors / errors.mean()
    for _ in range(_MAX_ROUNDS):
        clipped = np.minimum(ratios, _MAX_ERROR_RATIO * ratios.mean())
        clipped /= clipped.mean()
        sums = np.bincount(flat_slots, np.tile(clipped, len(slots)), slot_count)
        factors = (sums + _PRIOR_ROWS) / (counts + _PRIOR_ROWS)
        gains = np.bincount(slot_terms, sums * (1 - 1 / factors) - counts * np.log(factors)) - clipped.var() * penalties
        term = gains.argmax()
        if gains[term] <= 0:
            return
        steps = _LEARNING_RATE * np.log(factors) * (slot_terms == term) * (counts > 0)
        log_factors += steps
        ratios /= np.exp(steps[slots[term]])
