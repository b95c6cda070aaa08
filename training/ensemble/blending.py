"""Calibrating the ensemble's probabilities, and blending them with the tuned network's."""

from collections.abc import Sequence

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.models.ensemble import Blend
from iris_service.training.evaluation.metrics import compute_log_losses

_TUNED_SHARES = np.linspace(0, 1, 11)
_LOG_SHARPNESSES = np.linspace(-0.5, 0.5, 11)
_LOG_SHARPNESS_VARIANCE = 0.05
_EVIDENCE_WEIGHT = 0.5  # The rows also chose each network's hyperparameters, so their losses overstate the evidence.
_UNSEEN_ERROR_ROWS = 0.2  # n rows are no evidence that an error is much rarer than 1 in n.


def fit_blend(probabilities: Sequence[FloatArray], labels: IntArray, row_count: int) -> Blend:
    """A posterior mean over a grid, from out-of-fold `probabilities`. The minimum would overfit a few hundred rows."""
    floor = np.array(_UNSEEN_ERROR_ROWS / row_count / len(probabilities[0]))
    candidates, costs = [], []
    for share in _TUNED_SHARES if len(probabilities) > 1 else [0.0]:
        for log_sharpness in _LOG_SHARPNESSES:
            candidates.append(np.exp(log_sharpness) * np.array([1 - share, share]))
            loss = compute_log_losses(Blend(candidates[-1], floor).combine_probabilities(probabilities), labels).sum()
            costs.append(_EVIDENCE_WEIGHT * loss + log_sharpness**2 / (2 * _LOG_SHARPNESS_VARIANCE))
    return Blend(np.average(candidates, axis=0, weights=np.exp(min(costs) - np.array(costs))), floor)
