"""What the client returns and raises."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self


class ServiceError(Exception):
    """An error response, with the server's message. `status` is None for a job that failed after it was accepted."""

    def __init__(
        self, message: str, status: int | None = None, code: str | None = None, details: Sequence[dict[str, Any]] = ()
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.details = status, code, list(details)


@dataclass(slots=True)
class Explanation:
    """They add up to a result's `value`, or to the probability of its `label`."""

    baseline: float
    contributions: dict[str, float]


@dataclass(slots=True)
class Prediction:
    label: str
    probabilities: dict[str, float]
    unusual: bool
    version: int
    prediction_set: list[str] | None = None
    explanation: Explanation | None = None
    id: Any = None


@dataclass(slots=True)
class Estimate:
    """The result of `predict` on a regression model."""

    value: float
    unusual: bool
    version: int
    interval: list[float] | None = None
    explanation: Explanation | None = None
    id: Any = None


@dataclass(slots=True)
class Assignment:
    cluster: int
    distance: float
    label: str | None
    unusual: bool
    version: int
    id: Any = None


@dataclass(slots=True)
class SkippedRow:
    """An invalid row, with `invalid="skip"`."""

    error: str
    version: int
    id: Any = None


class Batch[Item](list[Item]):
    """Results in the order of the rows, all from one version."""

    def __init__(self, items: Iterable[Item], version: int) -> None:
        super().__init__(items)
        self.version = version


@dataclass(frozen=True)
class _JsonRecord:
    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        """Fields that a newer server adds are ignored."""
        return cls(**{field.name: document[field.name] for field in fields(cls)})


@dataclass(frozen=True)
class ModelInfo(_JsonRecord):
    name: str
    task: str | None
    target: str | None
    features: list[str]
    types: dict[str, str]
    classes: list[str]
    positive_class: str | None
    threshold: float | None
    live: int | None
    versions: list[int]
    input_schema: dict[str, Any]
    example: dict[str, Any]
    problem: str | None


@dataclass(frozen=True)
class Preview(_JsonRecord):
    model: str
    rows: int
    task: str | None
    columns: list[dict[str, Any]]
    first_rows: list[list[str]]
    problem: str | None


@dataclass(frozen=True)
class TrainResult(_JsonRecord):
    model: str
    version: int
    promoted: bool
    reason_code: str
    reason: str
    data: dict[str, Any]
    metrics: dict[str, Any]
    warnings: list[dict[str, Any]]
    comparison: dict[str, Any] | None


@dataclass(frozen=True)
class Job(_JsonRecord):
    id: str
    model: str
    state: str
    progress: float
    stage: str
    result: dict[str, Any] | None
    error: str | None
    code: str | None
    details: list[dict[str, Any]]


@dataclass(frozen=True)
class DriftReport(_JsonRecord):
    model: str
    version: int
    drifted: bool | None
    reason: str
    rows: int
    skipped: int
    features: dict[str, dict[str, Any]]
    prediction: dict[str, Any] | None
    since: str | None


@dataclass(frozen=True)
class Evaluation(_JsonRecord):
    model: str
    version: int
    degraded: bool | None
    reason: str
    rows: int
    skipped: int
    seen_rows: int | None
    metrics: dict[str, Any]
    loss: dict[str, Any]


@dataclass(frozen=True)
class Rollout(_JsonRecord):
    model: str
    live: int | None
    version: int | None
    share: float | None
    shadow: bool
    started: str | None
    requests: dict[str, int]
    errors: dict[str, int]
    dropped: int
    compared_rows: int
    agreement: float | None
