import numpy as np

from iris_service.core.batch import CellType, FeatureBatch, FieldError
from iris_service.core.schema import Feature
from iris_service.core.validation import FeatureValidator

VALIDATOR = FeatureValidator(
    [
        Feature(name="length", minimum=0, maximum=10, exclusive_minimum=True),
        Feature(name="angle", minimum=-90, maximum=0),
    ]
)


def list_invalid_cells(errors):
    return [(detail["row"], detail["field"]) for detail in errors.create_error(errors.indices).details]


def test_each_feature_has_its_own_range():
    rows, errors, *_ = VALIDATOR.validate(FeatureBatch(np.array([[10.0, -90], [5e-324, 0]])))
    assert (len(rows), errors) == (2, None)
    rows, errors, *_ = VALIDATOR.validate(FeatureBatch(np.array([[0.0, 0], [1, -1], [10.5, -91], [1, 1]])))
    assert rows.tolist() == [[1, -1]]
    assert list_invalid_cells(errors) == [(1, "length"), (3, "length"), (3, "angle"), (4, "angle")]


def test_row_numbers_count_undecoded_rows_and_the_offset():
    batch = FeatureBatch(
        numbers=np.array([[1, -1], [1, np.nan], [2, -2]]),
        cell_types=np.array([[0, 0], [0, CellType.MISSING], [0, 0]], dtype=np.int8),
        row_errors={0: [FieldError(None, "is malformed")], 2: [FieldError("length", "is missing")]},
        offset=100,
    )
    assert (batch.row_indices.tolist(), batch.missing_mask.sum()) == ([1, 3, 4], 1)
    rows, errors, *_ = VALIDATOR.validate(batch)
    assert rows.tolist() == [[1, -1], [2, -2]]
    assert list_invalid_cells(errors) == [(101, None), (103, "length"), (104, "angle")]
