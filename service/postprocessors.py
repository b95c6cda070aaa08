"""The steps that follow a network's prediction: a threshold, a prediction set or interval, and an explanation."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from iris_service.core.arrays import FloatArray
from iris_service.core.errors import ConflictError, InvalidInputError
from iris_service.core.outputs import EXPLANATION, INTERVAL, PREDICTION_SET, OutputSpec, bind_names
from iris_service.models.conformal import ErrorScale, compute_prediction_sets
from iris_service.models.decisions import select_labels
from iris_service.models.ensemble import EnsembleRegressor
from iris_service.models.explanations import MAX_EXPLAINED_FEATURES
from iris_service.service.loaded_model import LoadedModel

type Arrays = dict[str, np.ndarray]


class Postprocessor(NamedTuple):
    """Computes one output, from the valid rows and the earlier outputs. It replaces an output of the same name."""

    spec: OutputSpec
    compute: Callable[[FloatArray, Arrays], np.ndarray]


def create_threshold(model: LoadedModel, threshold: float) -> Postprocessor:
    schema = model.version.schema
    if not schema.positive_class:
        raise InvalidInputError(
            f"threshold needs two classes, and {model.name} has {len(schema.classes)}: leave it out."
        )
    return Postprocessor(
        model.version.get_predictor().output_specs[0],
        lambda rows, arrays: select_labels(arrays["probabilities"], schema.positive_index, threshold),
    )


def create_coverage(model: LoadedModel, coverage: float) -> Postprocessor:
    calibration, network = model.version.calibration, model.version.network
    if not calibration:
        raise _create_outdated_error(model, "coverage")
    quantile = calibration.compute_quantile(coverage)
    if isinstance(network, EnsembleRegressor) and calibration.error_scale:
        return Postprocessor(INTERVAL, partial(_compute_intervals, network, calibration.error_scale, quantile))
    return Postprocessor(
        bind_names(PREDICTION_SET, model.version.schema.classes),
        lambda rows, arrays: compute_prediction_sets(arrays["probabilities"], quantile),
    )


def create_explanation(model: LoadedModel) -> Postprocessor:
    feature_names = tuple(model.version.schema.feature_names)
    if not model.version.background:
        raise _create_outdated_error(model, "explain")
    if len(feature_names) > MAX_EXPLAINED_FEATURES:
        raise InvalidInputError(
            f"explain takes up to {MAX_EXPLAINED_FEATURES:,} features, and {model.name} has {len(feature_names):,}."
        )
    return Postprocessor(
        bind_names(EXPLANATION, feature_names),
        lambda rows, arrays: model.explainer.explain_rows(rows, arrays.get("label", np.zeros(len(rows), np.int64))),
    )


def _compute_intervals(
    regressor: EnsembleRegressor, error_scale: ErrorScale, quantile: float, rows: FloatArray, arrays: Arrays
) -> FloatArray:
    values = arrays["value"]
    half_widths = quantile * error_scale.compute_scales(regressor.splitter, rows.T, values)
    intervals: FloatArray = np.array([values - half_widths, values + half_widths]).clip(*regressor.target.bounds)
    return intervals


def _create_outdated_error(model: LoadedModel, option: str) -> ConflictError:
    return ConflictError(
        f"Version {model.version_number} of {model.name} is from an earlier release, "
        f"and lacks the data for {option}: retrain the model."
    )
