"""A version's description: its data, settings, metrics and promotion decision.

These classes are the `record` in the `.npz` and schemas in OpenAPI, so their names and fields are public.
"""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from iris_service.core.schema import FeatureType, FrozenModel, Name, Task
from iris_service.models.metrics import ClassificationScores, Count, Metrics, RegressionScores

Statistic = Annotated[float, Field(ge=-1e101, le=1e101)]


class Ignored(FrozenModel):
    column: str
    reason: str


class LeftOutRow(FrozenModel):
    row: Count
    reason: str


class Data(FrozenModel):
    rows: Count
    skipped: Count = Field(description="How many rows had no target or, for iris, a missing measurement")
    skipped_rows: list[Count] = Field(description="The first hundred of them, counted from 1")
    left_out: list[LeftOutRow] = Field([], description="Totals and notes below the data")
    duplicate_rows: Count | None = Field(None, description="How many rows are copies of an earlier one")
    features: list[Name] = Field(min_length=1)
    types: dict[str, FeatureType]
    task: Task
    target: str | None
    classes: list[Name]
    positive_class: str | None = Field(None, description="Where there are two classes")
    ignored: list[Ignored]
    source: Literal["built-in", "user"]
    encoding: str | None = Field(None, description="Of a text file, as given or detected")
    sha256: str

    @model_validator(mode="before")
    @classmethod
    def _upgrade_format_1(cls, values: Any) -> Any:
        """The archives and job records of format 1 have only number features, and no task."""
        if type(values) is not dict or "task" in values or type(features := values.get("features")) is not list:
            return values
        task = "classification" if values.get("classes") else "cluster"
        return values | {"task": task, "types": dict.fromkeys(map(str, features), "number")}


class Range(FrozenModel):
    """Rounded, so that it shows no training row."""

    low: Statistic
    mean: Statistic
    high: Statistic
    is_integer: bool = Field(False, description="Whether every value is known to be a whole number")


class TrainingWarning(FrozenModel):
    code: Literal["possible_leak", "duplicate_rows", "no_better_than_baseline", "few_rows"]
    feature: str | None = None
    message: str


class Losses(FrozenModel):
    """Log losses or RMSEs on the same rows."""

    live: float
    candidate: float
    standard_error: float | None = Field(description="Of their difference")
    rows: Count


class Comparison(FrozenModel):
    live_rows: Losses | None = Field(description="On the live version's test rows")
    new_rows: Losses | None = Field(description="On the candidate's test rows")


class Decision(FrozenModel):
    promoted: bool
    reason_code: str
    reason: str
    comparison: Comparison | None = None


class VersionMetadata(FrozenModel):
    model: Name
    version: Count
    created: str
    settings: dict[str, str | int | float | list[int | str]]
    data: Data
    metrics: Metrics
    warnings: list[TrainingWarning] = Field([], description="Reasons to doubt the metrics")
    ranges: dict[str, Range] = Field(description="Of each number feature")
    plane: list[Name] = Field(max_length=2, description="The number features that plots are drawn over")
    decision: Decision | None = None


class Result(Decision):
    """The result of training or importing a version."""

    model: str
    version: int
    data: Data
    metrics: Metrics
    warnings: list[TrainingWarning] = Field([], description="Reasons to doubt the metrics")


class EvaluationMetrics(FrozenModel):
    test: ClassificationScores | RegressionScores = Field(description="On the labelled rows")
    baseline: ClassificationScores | RegressionScores = Field(
        description="Of always predicting those rows' class frequencies, or their mean"
    )


class LossChange(FrozenModel):
    """Log losses or RMSEs."""

    training: float = Field(description="On the version's own test rows")
    observed: float
    standard_error: float | None = Field(description="Of their difference")


class Evaluation(FrozenModel):
    """A version's figures on newly labelled rows."""

    model: str
    version: int
    degraded: bool | None = Field(description="Null if there are too few rows for a verdict")
    reason: str
    rows: Count = Field(description="How many the figures cover")
    skipped: Count = Field(0, description="Rows with no target and, with invalid=skip, invalid rows")
    seen_rows: Count | None = Field(
        description="Rows that equal a training row. Each is scored by a network that omitted it, or else left out"
    )
    metrics: EvaluationMetrics
    loss: LossChange
