"""What estimators return. The JSON, CSV and tensor encoders and the OpenAPI schemas all follow these specifications."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from iris_service.core.arrays import BoolArray, FloatArray
from iris_service.core.validation import RowErrors


class OutputType(Enum):
    LABEL = auto()  # Indices into the specification's `labels`.
    NUMBER_PER_LABEL = auto()  # Shape (labels, rows). The next three have the shape (rows,).
    NUMBER = auto()
    INTEGER = auto()
    BOOLEAN = auto()
    LABEL_SET = auto()  # Shape (largest set, rows): indices into `labels`, padded with -1.
    INTERVAL = auto()  # Shape (2, rows).
    EXPLANATION = auto()  # Shape (1 + features, rows): the baseline, and a contribution for each of `labels`.


@dataclass(frozen=True, eq=False)  # Hashed by identity, which makes it a cheap cache key.
class OutputSpec:
    """One output of an estimator.

    Attributes:
        name: The JSON key and the tensor's name.
        column: The CSV column. For a type with several, it is their prefix.
        description: For OpenAPI.
        is_nullable: Whether `labels` may hold None.
        is_tensor: Whether the Open Inference Protocol offers it.
    """

    name: str
    type: OutputType
    column: str
    description: str | None = None
    is_nullable: bool = False
    is_tensor: bool = True
    labels: Sequence[str | None] = ()

    @property
    def columns(self) -> list[str]:
        """The names of its CSV columns."""
        match self.type:
            case OutputType.NUMBER_PER_LABEL:
                return [f"{self.column}{label}" for label in self.labels]
            case OutputType.INTERVAL:
                return [f"{self.column}low", f"{self.column}high"]
            case OutputType.EXPLANATION:
                return [f"{self.name}_baseline", *(f"{self.column}{label}" for label in self.labels)]
        return [self.column]


type OutputSpecs = tuple[OutputSpec, ...]

UNUSUAL = OutputSpec("unusual", OutputType.BOOLEAN, "unusual", "The row is unlike those the estimator was trained on")
CLASSIFIER_OUTPUTS: OutputSpecs = (
    OutputSpec("label", OutputType.LABEL, "predicted_label"),
    OutputSpec("probabilities", OutputType.NUMBER_PER_LABEL, "probability_"),
    UNUSUAL,
)
REGRESSOR_OUTPUTS: OutputSpecs = (OutputSpec("value", OutputType.NUMBER, "predicted_value"), UNUSUAL)
CLUSTER_INDEX = OutputSpec("cluster", OutputType.INTEGER, "cluster")
CLUSTERER_OUTPUTS: OutputSpecs = (
    CLUSTER_INDEX,
    OutputSpec("distance", OutputType.NUMBER, "distance", is_tensor=False),
    OutputSpec(
        "label", OutputType.LABEL, "cluster_label", "The cluster's most common class", is_nullable=True, is_tensor=False
    ),
    UNUSUAL,
)
# Outputs that a request asks for.
PREDICTION_SET = OutputSpec(
    "prediction_set", OutputType.LABEL_SET, "prediction_set", "With coverage: classes, the most probable first"
)
INTERVAL = OutputSpec("interval", OutputType.INTERVAL, "interval_", "With coverage: the lower and the upper bound")
EXPLANATION = OutputSpec(
    "explanation", OutputType.EXPLANATION, "contribution_", "With explain: Shapley values, which add up to the result"
)
VERSION_COLUMN = "model_version"
ERROR_COLUMN = "error"


def bind_labels(specs: OutputSpecs, labels: Sequence[str | None]) -> OutputSpecs:
    """Copy `specs`, with one estimator's `labels` in those that refer to labels."""
    label_types = OutputType.LABEL, OutputType.NUMBER_PER_LABEL
    return tuple(replace(spec, labels=labels) if spec.type in label_types else spec for spec in specs)


@lru_cache(64)
def bind_names(spec: OutputSpec, names: tuple[str, ...]) -> OutputSpec:
    """Copy `spec` with `names` as its labels. Equal arguments give the same object, so encoders stay cached."""
    return replace(spec, labels=names)


def decode_label_sets(spec: OutputSpec, array: np.ndarray) -> tuple[list[list[str | None]], np.ndarray]:
    """Return the distinct sets of a `LABEL_SET` output, and each row's index into them."""
    rows = np.ascontiguousarray(array.T)
    _, first_indices, set_indices = np.unique(
        rows.view(f"V{rows.itemsize * len(array)}").ravel(), return_index=True, return_inverse=True
    )
    return [[spec.labels[index] for index in row if index >= 0] for row in rows[first_indices].tolist()], set_indices


class Outputs(NamedTuple):
    """The results for one batch, all from one version.

    Attributes:
        rows: The valid rows, as they were scored.
        arrays: By specification name. The last axis of each covers the valid rows only.
        errors: The invalid rows, if there are any.
        ids: With the `id` option, that field of every row, as JSON.
    """

    model_name: str
    version_number: int
    specs: OutputSpecs
    rows: FloatArray
    arrays: Mapping[str, np.ndarray]
    errors: RowErrors | None = None
    ids: Sequence[bytes] | None = None

    @property
    def is_valid(self) -> BoolArray:
        """For each row of the batch."""
        return self.errors.is_valid if self.errors else np.ones(len(self.rows), bool)
