"""The scoring and error bodies, as OpenAPI shows them. Generated clients depend on these class names."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from iris_service.core.outputs import (
    CLASSIFIER_OUTPUTS,
    CLUSTERER_OUTPUTS,
    EXPLANATION,
    INTERVAL,
    PREDICTION_SET,
    REGRESSOR_OUTPUTS,
    OutputSpec,
    OutputSpecs,
    OutputType,
)
from iris_service.models.metadata import LeftOutRow


class DeferredModel(BaseModel):
    model_config = ConfigDict(defer_build=True)  # Building validators at import would slow the server's start.


class Explanation(DeferredModel):
    """The baseline and the contributions add up to `value`, or to the probability of `label`."""

    baseline: float
    contributions: dict[str, float] = Field(description="By feature")


class _Identified(DeferredModel):
    id: Any = Field(None, description="The value of the field that the query parameter id names")


_FIELD_TYPES: dict[OutputType, Any] = {
    OutputType.LABEL: str,
    OutputType.NUMBER_PER_LABEL: dict[str, float],
    OutputType.NUMBER: float,
    OutputType.INTEGER: int,
    OutputType.BOOLEAN: bool,
    OutputType.LABEL_SET: list[str],
    OutputType.INTERVAL: Annotated[list[float], Field(min_length=2, max_length=2)],
    OutputType.EXPLANATION: Explanation,
}

Cell = float | str | bool | None
Row = dict[str, Cell] | list[Cell]
Centimetres = Annotated[float, Field(gt=0, le=30, strict=True, description="In centimetres")]


class Flower(DeferredModel):
    """Names match whatever their case and punctuation. Other keys are ignored."""

    sepal_length: Centimetres
    sepal_width: Centimetres
    petal_length: Centimetres
    petal_width: Centimetres


class FlowerInstances(DeferredModel):
    instances: list[Flower | list[float]]


class Instances(DeferredModel):
    instances: list[Row]


class SplitTable(DeferredModel):
    """pandas' `orient="split"`. Its other layouts are read too."""

    columns: list[str]
    data: list[list[Cell]]


class DataFrameSplit(DeferredModel):
    dataframe_split: SplitTable


class DataFrameRecords(DeferredModel):
    dataframe_records: list[dict[str, Cell]]


class SkippedRow(_Identified):
    """An invalid row, with `invalid=skip`."""

    error: str


class Detail(DeferredModel):
    row: int | None = Field(description="From 1")
    field: str | None
    message: str


class Error(DeferredModel):
    error: str = Field(description="The cause and the remedy")
    code: str
    details: list[Detail]


def _create_response_type(name: str, specs: OutputSpecs, *optional_specs: OutputSpec) -> Any:
    """For the name `Prediction`, the union of `OnePrediction`, `Predictions` and `SkippedRow`."""
    fields: dict[str, Any] = {}
    for spec in specs:
        field_type = _FIELD_TYPES[spec.type]
        fields[spec.name] = (field_type | None if spec.is_nullable else field_type, Field(description=spec.description))
    for spec in optional_specs:
        fields[spec.name] = (_FIELD_TYPES[spec.type] | None, Field(None, description=spec.description))
    row: Any = create_model(name, __base__=_Identified, **fields)
    single = create_model(f"One{name}", __base__=row, version=int)
    left_out: Any = list[LeftOutRow], Field([], description="A file's totals and notes, which get no result")
    batch = create_model(
        f"{name}s", __base__=DeferredModel, version=int, predictions=list[row | SkippedRow], left_out=left_out
    )
    return single | batch | SkippedRow


PredictResponse = _create_response_type("Prediction", CLASSIFIER_OUTPUTS, PREDICTION_SET, EXPLANATION)
RegressResponse = _create_response_type("Estimate", REGRESSOR_OUTPUTS, INTERVAL, EXPLANATION)
ClusterResponse = _create_response_type("Assignment", CLUSTERER_OUTPUTS)
