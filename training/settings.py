"""Training settings. Flags, JSON keys and query parameters are all validated as this one model."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from iris_service.core.errors import InvalidInputError
from iris_service.core.schema import MAX_NAME_LENGTH, FeatureType, Task
from iris_service.models.kmeans import MAX_K
from iris_service.models.network import MAX_HIDDEN_UNITS
from iris_service.tables.options import ParseOptions

PromotionMode = Literal["auto", "always", "never"]
RecipeName = Literal["auto", "tuned", "classic"]

_CLASSIC_SETTINGS = ("epochs", "learning_rate", "neuron_steps", "neuron_learning_rate")
_CLASS_SETTINGS = (*_CLASSIC_SETTINGS, "neuron_classes", "positive_class", "threshold")
_UNUSED_SETTINGS: dict[Task, tuple[str, ...]] = {
    "classification": (),
    "regression": _CLASS_SETTINGS,
    "cluster": (*_CLASS_SETTINGS, "hidden", "test_fraction", "group", "time"),
}
TABLE_SETTINGS = (
    "target",
    "features",
    "ignore",
    "types",
    "missing_values",
    "group",
    "time",
    *ParseOptions.model_fields,
)


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _coerce_to_list(value: Any) -> Any:
    """Accept one value, a list, or comma-separated text."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return value if isinstance(value, list) else [value]


def _coerce_to_mapping(value: Any) -> Any:
    """Accept an object, or `name=value` items as a list or as comma-separated text."""
    if isinstance(value, dict):
        return value
    items = [item for text in _coerce_to_list(value) for item in _coerce_to_list(str(text))]
    if not all("=" in item for item in items):
        raise ValueError("must be pairs such as zip=category,created=datetime")
    return {name.strip(): text.strip() for name, text in (item.rsplit("=", 1) for item in items)}


NonBooleanInt = Annotated[int, BeforeValidator(_reject_boolean)]
NonBooleanFloat = Annotated[float, BeforeValidator(_reject_boolean)]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH, coerce_numbers_to_str=True)]
NameList = Annotated[list[Name], Field(min_length=1, max_length=10_000), BeforeValidator(_coerce_to_list)]
ClusterCount = Annotated[NonBooleanInt, Field(ge=1, le=MAX_K)]
ClusterCountList = Annotated[
    list[ClusterCount | Literal["auto"]], Field(min_length=1, max_length=20), BeforeValidator(_coerce_to_list)
]
TypeMap = Annotated[dict[Name, FeatureType], Field(max_length=10_000), BeforeValidator(_coerce_to_mapping)]
Spelling = Annotated[str, Field(max_length=MAX_NAME_LENGTH, coerce_numbers_to_str=True)]
SpellingList = Annotated[list[Spelling], Field(max_length=100), BeforeValidator(_coerce_to_list)]


class TrainingSettings(ParseOptions):
    target: Name | None = Field(None, description="The column to predict, by name or by number from 1")
    task: Task | None = Field(None, description="What to predict; by default inferred from the target")
    features: NameList | None = Field(None, description="The columns to learn from, or all; by default the usable ones")
    ignore: NameList | None = Field(None, description="Columns to leave out")
    types: TypeMap | None = Field(
        None, description="Column types, as in zip=category: number, category, boolean or datetime"
    )
    missing_values: SpellingList | None = Field(
        None, description="The spellings of a missing cell; by default NA, null and the like"
    )
    group: Spelling | None = Field(None, description="A column whose equal values stay on one side of the split")
    time: Spelling | None = Field(None, description="A column of dates or numbers, whose latest rows are the test rows")
    positive_class: Name | None = Field(None, description="Which of two classes is the event; by default the rarer")
    threshold: NonBooleanFloat | None = Field(
        None, gt=0, lt=1, description="The probability from which the label is positive_class"
    )
    recipe: RecipeName | None = Field(
        None, description="How to fit; by default auto, or tuned for iris and with hidden"
    )
    seed: NonBooleanInt = Field(123, ge=0, lt=2**31, description="Seeds the split and the initial weights")
    hidden: NonBooleanInt | None = Field(
        None, ge=1, le=MAX_HIDDEN_UNITS, description="Hidden units; by default chosen, or 6 in classic"
    )
    epochs: NonBooleanInt = Field(5000, ge=1, le=10**7, description="Steps of gradient descent, in classic")
    learning_rate: NonBooleanFloat = Field(0.05, gt=0, le=1e6, description="The network's step size, in classic")
    test_fraction: NonBooleanFloat = Field(
        0.2, gt=0, le=0.9, description="The fraction of rows to test on; auto tests on all unless this or time is set"
    )
    k: ClusterCountList | None = Field(
        None, description="Numbers of clusters, or auto; by default the number of classes and 2, or auto"
    )
    neuron_classes: NameList | None = Field(None, description="The neuron's two classes; by default the closest")
    neuron_steps: NonBooleanInt = Field(100_000, ge=1, le=10**8, description="The neuron's steps, in classic")
    neuron_learning_rate: NonBooleanFloat = Field(
        0.0001, gt=0, le=1e6, description="The neuron's step size, in classic"
    )
    promote: PromotionMode = Field("auto", description="Whether the version goes live")

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.recipe != "classic" and (unused := self.format_explicit(_CLASSIC_SETTINGS)):
            raise ValueError(f"only the classic recipe uses {unused}: leave it out, or set recipe to classic")
        if self.task == "cluster" and self.target:
            raise ValueError("task is cluster, which has no target: use ignore to leave that column out")
        if self.neuron_classes and not len(self.neuron_classes) == len(set(self.neuron_classes)) == 2:
            raise ValueError("neuron_classes must name two different classes")
        return self

    def format_explicit(self, names: tuple[str, ...]) -> str:
        """Those of `names` that the user set, joined by commas."""
        return ", ".join(name for name in names if name in self.model_fields_set and getattr(self, name) is not None)

    def require_applicable(self, task: Task) -> None:
        if task == "regression" and self.recipe not in (None, "auto"):
            raise InvalidInputError(
                f"The {self.recipe} recipe only fits classes: set recipe to auto, or set task to classification."
            )
        if unused := self.format_explicit(_UNUSED_SETTINGS[task]):
            raise InvalidInputError(
                f"The task is {task}, so {unused} would not be used: leave it out, or set target or task."
            )

    def dump_effective(self, task: Task) -> dict[str, Any]:
        """The settings that applied, for the version's metadata."""
        unused = set(_UNUSED_SETTINGS[task])
        if self.recipe != "classic":
            unused.update(_CLASSIC_SETTINGS)
        if self.recipe == "auto" and "test_fraction" not in self.model_fields_set and not self.time:
            unused.add("test_fraction")
        values = self.model_dump(exclude=unused, exclude_none=True)
        if self.types:
            values["types"] = [f"{name}={feature_type}" for name, feature_type in self.types.items()]
        return values
