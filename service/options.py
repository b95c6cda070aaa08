"""The options of a request that has rows: its query parameters, which are also its command's flags."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from iris_service.core.schema import MAX_NAME_LENGTH
from iris_service.models.estimator import Estimator
from iris_service.models.estimator_types import PredictorName
from iris_service.models.kmeans import MAX_K
from iris_service.models.version import ModelVersion
from iris_service.service.loaded_model import LoadedModel
from iris_service.service.postprocessors import Postprocessor, create_coverage, create_explanation, create_threshold
from iris_service.storage.state import MAX_VERSION
from iris_service.tables.options import ParseOptions


class InputOptions(ParseOptions):
    version: int | None = Field(None, ge=1, le=MAX_VERSION, description="The version; by default the live one")
    invalid: Literal["error", "skip"] = Field("error", description="Whether an invalid row fails the whole request")


class MissingCellOptions(InputOptions):
    missing: Literal["error", "impute"] = Field(
        "error", description="Whether a missing value that training never saw is an error, or makes its row unusual"
    )


class EvaluationOptions(MissingCellOptions):
    target: str | None = Field(
        None, max_length=MAX_NAME_LENGTH, description="The column of actual results; by default the version's target"
    )


class ScoringOptions(MissingCellOptions):
    supports_skip: ClassVar[bool] = True

    id: str | None = Field(
        None, min_length=1, max_length=MAX_NAME_LENGTH, description="A field that each JSON result echoes as id"
    )

    def select_estimator(self, version: ModelVersion) -> Estimator:
        return version.main_estimator

    def create_postprocessors(self, model: LoadedModel) -> list[Postprocessor]:
        return []

    @property
    def is_explained(self) -> bool:
        return False


class PredictOptions(ScoringOptions):
    estimator: PredictorName = Field("network", description="The estimator to use")
    coverage: float | None = Field(
        None, gt=0, lt=1, description="Add a prediction set or an interval that holds the truth this often, as in 0.9"
    )
    threshold: float | None = Field(
        None, gt=0, lt=1, description="For two classes: the probability from which the label is the positive class"
    )
    explain: bool = Field(False, description="Add each feature's contribution to the prediction")

    def select_estimator(self, version: ModelVersion) -> Estimator:
        return version.get_predictor(self.estimator)

    def create_postprocessors(self, model: LoadedModel) -> list[Postprocessor]:
        postprocessors = []
        if self.estimator == "network" and (threshold := self.threshold or model.version.schema.threshold):
            postprocessors.append(create_threshold(model, threshold))
        if self.coverage:
            postprocessors.append(create_coverage(model, self.coverage))
        if self.explain:
            postprocessors.append(create_explanation(model))
        return postprocessors

    @property
    def is_explained(self) -> bool:
        return self.explain

    @model_validator(mode="after")
    def _check_estimator(self) -> Self:
        if self.estimator != "network" and (self.coverage or self.threshold or self.explain):
            raise ValueError("coverage, threshold and explain apply only to the network: leave out estimator")
        return self


class ClusterOptions(ScoringOptions):
    k: int | None = Field(None, ge=1, le=MAX_K, description="Which clustering; by default the version's first")

    def select_estimator(self, version: ModelVersion) -> Estimator:
        return version.get_clusterer(self.k)


class TensorOptions(ScoringOptions):
    """The Open Inference Protocol has no query parameters, and no way to report a skipped row."""

    supports_skip: ClassVar[bool] = False

    def create_postprocessors(self, model: LoadedModel) -> list[Postprocessor]:
        threshold = model.version.schema.threshold
        return [create_threshold(model, threshold)] if threshold else []
