"""Naming the columns that scoring adds, and recognizing those of earlier scoring."""

import re
from collections.abc import Sequence
from itertools import count

from iris_service.core.outputs import (
    CLASSIFIER_OUTPUTS,
    CLUSTERER_OUTPUTS,
    ERROR_COLUMN,
    EXPLANATION,
    INTERVAL,
    PREDICTION_SET,
    REGRESSOR_OUTPUTS,
    VERSION_COLUMN,
    OutputSpecs,
    OutputType,
)

_PREDICTION_COLUMNS = {CLASSIFIER_OUTPUTS[0].column, REGRESSOR_OUTPUTS[0].column}


def find_output_columns(names: Sequence[str]) -> set[int]:
    """The indices of the columns that hold predictions, which a model must not learn from."""
    indices = {index for index, name in enumerate(names) if name in _PREDICTION_COLUMNS}
    for specs in CLASSIFIER_OUTPUTS, REGRESSOR_OUTPUTS, CLUSTERER_OUTPUTS:
        indices |= _find_previous_outputs(names, specs).keys()
    return indices


def plan_columns(names: Sequence[str], output_names: Sequence[str]) -> tuple[list[int], list[str]]:
    """Return the indices of the input columns to keep, and the names of all the columns to write.

    Earlier outputs of the same estimator type are replaced. A user's column keeps its name in a collision.
    """
    replaced_indices: set[int] = set()
    for specs in CLASSIFIER_OUTPUTS, REGRESSOR_OUTPUTS, CLUSTERER_OUTPUTS:
        is_rescoring = specs[0].column == output_names[0]
        previous_outputs = _find_previous_outputs(names, specs).items()
        replaced_indices |= {index for index, name in previous_outputs if is_rescoring or name in output_names}
    input_indices = [index for index in range(len(names)) if index not in replaced_indices]
    all_names = [names[index] for index in input_indices]
    used_names = {*all_names, *output_names}
    for name in output_names:
        alternatives = (candidate for number in count(2) if (candidate := f"{name}_{number}") not in used_names)
        all_names.append(next(alternatives) if name in all_names else name)
    return input_indices, all_names


def _find_previous_outputs(names: Sequence[str], specs: OutputSpecs) -> dict[int, str]:
    """Map the index of each column that scoring with `specs` added to its name without a collision suffix.

    They run from the first of `specs` to `model_version`, so a user's column of the same name elsewhere is not one.
    """
    stems = [re.sub(r"_\d\d?$", "", name) for name in names]
    starts = [index for index, stem in enumerate(stems) if stem == specs[0].column]
    if not starts or VERSION_COLUMN not in stems[starts[-1] :]:
        return {}
    end = stems.index(VERSION_COLUMN, starts[-1]) + 1
    end += stems[end : end + 1] == [ERROR_COLUMN]
    optional_specs = () if specs is CLUSTERER_OUTPUTS else (PREDICTION_SET, INTERVAL, EXPLANATION)
    columns = {VERSION_COLUMN, ERROR_COLUMN, *(name for spec in (*specs, *optional_specs) for name in spec.columns)}
    prefixes = tuple(spec.column for spec in specs if spec.type is OutputType.NUMBER_PER_LABEL)
    outputs = {}
    for index in range(starts[-1], end):
        if stems[index] in columns:
            outputs[index] = stems[index]
        elif names[index].startswith((*prefixes, EXPLANATION.column) if optional_specs else prefixes):
            outputs[index] = names[index]
    required_columns = {spec.column for spec in specs if spec.type is OutputType.LABEL}
    has_probabilities = not prefixes or any(name.startswith(prefixes) for name in outputs.values())
    return outputs if has_probabilities and required_columns <= set(outputs.values()) else {}
