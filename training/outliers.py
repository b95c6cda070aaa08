"""Fitting the ellipsoids of an `OutlierDetector`."""

import numpy as np
from scipy.special import fdtri

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.models.outliers import OutlierDetector

_GAUSSIAN_COVERAGE = 0.999
_MAX_COVARIANCE_VALUES = 200_000
_MAX_GROUP_ROWS = 20_000
_MIN_VARIANCE = 1e-3  # In scaled units, for features that are constant within every group.


def fit_outlier_detector(scaled: FloatArray, groups: IntArray, group_count: int, coverage: float) -> OutlierDetector:
    """Fit a Mahalanobis ellipsoid to each group, sized for `_GAUSSIAN_COVERAGE` of new rows if the group is Gaussian.

    Real tables have heavier tails, so all are then widened to `coverage` of the leave-one-out distances.
    NaN in `scaled` marks a missing cell.
    """
    feature_count = len(scaled)
    if not feature_count:
        return OutlierDetector(np.zeros((group_count, 0)), np.zeros((group_count, 0, 0)))
    centres, residuals = _centre_groups(scaled, groups, group_count)
    complete_masks = [~np.isnan(residual).any(axis=0) for residual in residuals]
    residuals = list(map(_fill_residuals, residuals))
    degrees_of_freedom = max(1, sum(residual.shape[1] for residual in residuals) - group_count)
    is_full = group_count * feature_count**2 <= _MAX_COVARIANCE_VALUES and degrees_of_freedom > 3 * feature_count

    scatters = [residual @ residual.T if is_full else (residual * residual).sum(axis=1) for residual in residuals]
    pooled = np.sum(scatters, axis=0) / degrees_of_freedom
    variances = np.maximum(pooled.diagonal() if is_full else pooled, _MIN_VARIANCE)
    ridge = np.diag(variances) if is_full else variances
    min_row_count = (3 * feature_count if is_full else 10) + 2
    fit_ellipsoid = _fit_full_ellipsoid if is_full else _fit_diagonal_ellipsoid

    axes, distances = [], []
    for residual, scatter, is_complete in zip(residuals, scatters, complete_masks, strict=True):
        row_count = max(1, residual.shape[1])
        prior_count = max(0, min_row_count - row_count)  # A small group is shrunk toward the pooled covariance.
        regularized_scatter = scatter + prior_count * pooled + ridge
        whitening, threshold, left_out = fit_ellipsoid(
            residual, regularized_scatter, row_count, row_count + prior_count
        )
        axes.append(whitening / np.sqrt(threshold))
        distances.append(left_out[is_complete] / threshold)
    incomplete_rows = scaled[:, np.isnan(scaled).any(axis=0)]
    distances.append(OutlierDetector(centres, np.array(axes)).compute_box_distances(incomplete_rows))
    inflation = max(1.0, np.quantile(np.concatenate(distances), coverage, method="higher"))
    return OutlierDetector(centres, np.array(axes) / np.sqrt(inflation))


def _centre_groups(scaled: FloatArray, groups: IntArray, group_count: int) -> tuple[FloatArray, list[FloatArray]]:
    """Return each group's mean, and the residuals of up to `_MAX_GROUP_ROWS` of its rows."""
    boundaries = np.bincount(groups, minlength=group_count).cumsum()[:-1]
    member_indices = np.split(groups.argsort(kind="stable"), boundaries)
    samples = [scaled[:, indices[:: 1 + len(indices) // _MAX_GROUP_ROWS]] for indices in member_indices]
    centres = np.array([_compute_means(sample) for sample in samples])
    return centres, [sample - centre[:, None] for sample, centre in zip(samples, centres, strict=True)]


def _compute_means(sample: FloatArray) -> FloatArray:
    """A feature with no value gets 0, which is the mean of all groups."""
    means: FloatArray = np.nansum(sample, axis=1) / np.maximum(1, (~np.isnan(sample)).sum(axis=1))
    return means


def _fill_residuals(residual: FloatArray) -> FloatArray:
    """Replace NaN with 0, and scale the other cells so that each feature keeps its variance."""
    is_missing = np.isnan(residual)
    if not is_missing.any():
        return residual
    present_counts = np.maximum(1, (~is_missing).sum(axis=1, keepdims=True))
    filled: FloatArray = np.where(is_missing, 0, residual) * np.sqrt(residual.shape[1] / present_counts)
    return filled


def _fit_full_ellipsoid(
    residual: FloatArray, scatter: FloatArray, n: int, m: int
) -> tuple[FloatArray, float, FloatArray]:
    """Return the whitening matrix, the threshold of squared distance, and each row's leave-one-out squared distance.

    `n` is the group's row count, and `m` adds the prior's.
    """
    d = len(residual)
    threshold = d * (n + 1) / (n * (m - d + 1)) * fdtri(d, m - d + 1, _GAUSSIAN_COVERAGE)
    whitening = np.linalg.inv(np.linalg.cholesky(scatter))
    leverage = ((whitening @ residual) ** 2).sum(axis=0)
    return whitening, float(threshold), _compute_leave_one_out(leverage, n)


def _fit_diagonal_ellipsoid(
    residual: FloatArray, scatter: FloatArray, n: int, m: int
) -> tuple[FloatArray, float, FloatArray]:
    """As `_fit_full_ellipsoid`, for independent features."""
    d = len(residual)
    threshold = d * (n + 1) / (n * m) * fdtri(d, d * m, _GAUSSIAN_COVERAGE)
    leverage = residual * residual / scatter[:, None]
    return scatter[None] ** -0.5, float(threshold), _compute_leave_one_out(leverage, n).sum(axis=0)


def _compute_leave_one_out(leverage: FloatArray, row_count: int) -> FloatArray:
    """Each squared distance with its own row removed from the mean and the scatter, by Sherman-Morrison."""
    correction = row_count / max(1, row_count - 1)
    return correction**2 * leverage / np.maximum(1 - correction * leverage, 1e-9)
