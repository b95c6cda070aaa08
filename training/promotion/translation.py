"""Converting one version's rows for another, as each numbers its categories and its classes in its own way."""

import numpy as np

from iris_service.core.arrays import FloatArray
from iris_service.core.schema import RARE_CATEGORY, Schema
from iris_service.tables.values import CellParser


def translate_rows(rows: FloatArray, source: Schema, destination: Schema) -> FloatArray:
    rows = rows.copy()
    for index in source.find_features("category"):
        parser = CellParser(destination.features[index], missing_values=())
        parsed = map(parser.parse_cell, source.features[index].categories)
        values = [*(value if type(value) is float else RARE_CATEGORY for value in parsed), RARE_CATEGORY]
        has_value = ~np.isnan(rows[:, index])
        rows[has_value, index] = np.take(values, rows[has_value, index].astype(np.int64))
    return rows


def translate_targets(targets: FloatArray, source: Schema, destination: Schema) -> FloatArray:
    if not source.classes:
        return targets
    return np.array(list(map(destination.classes.index, source.classes)), np.float64)[targets.astype(np.int64)]
