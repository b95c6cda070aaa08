"""A version's measurements. Their names and fields are public, as part of `record` in the `.npz` and of OpenAPI."""

from typing import Annotated

from pydantic import Field

from iris_service.core.schema import FrozenModel, Name

Count = Annotated[int, Field(ge=0, le=2**53)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class NetworkMetrics(FrozenModel):
    loss: float = Field(description="Mean cross-entropy on the training rows, with no penalty")
    test_loss: float
    train_accuracy: Fraction
    test_accuracy: Fraction
    confusion: list[list[Count]] = Field(description="The test rows, with a row for each actual class")
    hidden: Count
    penalty: float


class NeuronMetrics(FrozenModel):
    classes: tuple[Name, Name]
    mse: float
    accuracy: Fraction


class FeatureProfile(FrozenModel):
    """One feature within a cluster."""

    value: float | bool | str = Field(description="The mean, or the most common category or boolean")
    share: Fraction | None = Field(None, description="Of the cluster's rows, for a category or a boolean")
    overall: float | str = Field(description="The same mean, or the same value's share, over all rows")


class KMeansMetrics(FrozenModel):
    distortion: float
    sizes: list[Count]
    accuracy: Fraction | None
    labels: list[Name] | None = Field(description="Each cluster's most common class")
    silhouette: float | None = None
    profiles: list[dict[str, FeatureProfile]] = Field(
        [], description="For each cluster, its most distinctive features first. Empty for under 5 rows"
    )


class ClassScores(FrozenModel):
    precision: Fraction
    recall: Fraction
    rows: Count


class ClassificationScores(FrozenModel):
    log_loss: float
    accuracy: Fraction
    roc_auc: Fraction | None = Field(None, description="Of the positive class, or the mean over three or more")
    average_precision: Fraction | None = None
    classes: dict[str, ClassScores] = Field({}, description="By class")

    @property
    def loss(self) -> float:
        return self.log_loss


class RegressionScores(FrozenModel):
    rmse: float
    mae: float
    r2: float

    @property
    def loss(self) -> float:
        return self.rmse


class ThresholdScores(FrozenModel):
    """Of the positive class."""

    threshold: Fraction
    precision: Fraction
    recall: Fraction
    positive_rate: Fraction = Field(description="The fraction of rows that get the positive class")


class Metrics(FrozenModel):
    test: ClassificationScores | RegressionScores | None = Field(None, description="On rows that were held out")
    baseline: ClassificationScores | RegressionScores | None = Field(
        None, description="Of always predicting the class frequencies, or the mean"
    )
    importance: dict[str, float] = Field({}, description="The rise in log loss or RMSE when a feature is permuted")
    thresholds: list[ThresholdScores] = Field([], description="On the test rows, for two classes")
    network: NetworkMetrics | None
    neuron: NeuronMetrics | None
    kmeans: dict[int, KMeansMetrics] = Field(description="By k. The first is the default")
    silhouettes: dict[int, float] = Field({}, description="Of each k that k=auto tried")
