"""Checks that every registered estimator type must pass."""

import numpy as np
import pytest

from iris_service.core.outputs import OutputType
from iris_service.models.estimator_types import ESTIMATOR_TYPES
from tests.support.data import FEATURES, FLOWERS, fit_model

ROWS = FLOWERS[FEATURES].to_numpy()
DTYPE_KINDS = {
    OutputType.LABEL: "i",
    OutputType.NUMBER_PER_LABEL: "f",
    OutputType.NUMBER: "f",
    OutputType.INTEGER: "i",
    OutputType.BOOLEAN: "b",
}


@pytest.fixture(scope="module")
def flower_versions(tuned_version):
    areas = FLOWERS[FEATURES].assign(area=FLOWERS.petal_length * FLOWERS.petal_width)
    return [tuned_version, fit_model(FLOWERS, "a"), fit_model(areas, "a", target="area")]


@pytest.fixture(params=ESTIMATOR_TYPES)
def estimator(request, flower_versions):
    return next(filter(None, (version.find_estimator(ESTIMATOR_TYPES[request.param]) for version in flower_versions)))


@pytest.mark.parametrize("row_count", [0, 1, 150])
def test_outputs_match_their_specifications(estimator, row_count):
    arrays = estimator.predict(ROWS[:row_count])
    assert arrays.keys() == {spec.name for spec in estimator.output_specs}
    for spec in estimator.output_specs:
        shape = (len(spec.labels), row_count) if spec.type is OutputType.NUMBER_PER_LABEL else (row_count,)
        assert (arrays[spec.name].shape, arrays[spec.name].dtype.kind) == (shape, DTYPE_KINDS[spec.type])


def test_one_requested_output_equals_the_full_result(estimator):
    for name, expected in estimator.predict(ROWS).items():
        np.testing.assert_array_equal(estimator.predict(ROWS, [name])[name], expected)


def test_arrays_round_trip(estimator):
    arrays, context = estimator.to_arrays("prefix"), {"schema": estimator.schema, "scaler": estimator.scaler}
    loaded = type(estimator).from_arrays(arrays, "prefix", {"numbers": 4, "inputs": 4, "classes": 3}, **context)
    np.testing.assert_equal(loaded.predict(ROWS), estimator.predict(ROWS))


def test_reordering_features_preserves_predictions(estimator):
    order = np.array([2, 0, 3, 1])
    schema = estimator.schema.replace_features(tuple(estimator.schema.features[index] for index in order))
    reordered = estimator.reorder_numbers(order, schema=schema, scaler=estimator.scaler.reorder_numbers(order))
    actual = reordered.predict(ROWS[:, order])
    for name, expected in estimator.predict(ROWS).items():
        np.testing.assert_allclose(actual[name], expected, atol=1e-12)
