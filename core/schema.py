"""A model's inputs and target. Each version stores its schema, so no behavior depends on a model's name."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_NAME_LENGTH = 200
MAX_CATEGORIES = 1000
MIN_CATEGORY_ROWS = 2  # With fewer training rows, a value is not one of its feature's categories.
MAX_MAGNITUDE = 1e100  # Keeps every sum of products in scoring finite.
# For each unit that a feature can have, how many of another unit make one of it.
UNIT_DIVISORS = {"cm": {"cm": 1, "mm": 10, "in": 1 / 2.54}}
RARE_CATEGORY = -1.0  # The value of any category that the feature does not list.

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
Bound = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
FeatureType = Literal["number", "category", "boolean", "datetime"]
Task = Literal["classification", "regression", "cluster"]
DateOrder = Literal["dmy", "mdy"]


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Feature(FrozenModel):
    """One input column.

    A decoded cell is always a float: a number, an index into `categories`, 0 or 1, or seconds since 1970 in UTC.

    Attributes:
        nullable: Whether a missing cell is valid.
        unit: Values in a column named with another unit are converted to it.
        symbol: The currency or percent sign that its cells had in training.
        is_fraction: Whether all its training values were within ±1, so that a percent sign can be read.
        date_order: How to read `03/04/2024`. Without it, such a cell is invalid.
        categories: The most frequent first.
        public_count: How many of `categories` have enough training rows to be named in public.
        is_rare_unusual: Whether a value outside `categories` makes its row `unusual`.
    """

    name: Name
    type: FeatureType = "number"
    nullable: bool = False
    unit: Literal["cm"] | None = None
    minimum: Bound = -MAX_MAGNITUDE
    maximum: Bound = MAX_MAGNITUDE
    exclusive_minimum: bool = False
    symbol: str | None = Field(None, min_length=1, max_length=3)
    is_fraction: bool = False
    date_order: DateOrder | None = None
    categories: tuple[Name, ...] = Field((), max_length=MAX_CATEGORIES)
    public_count: int = Field(0, ge=0)
    is_rare_unusual: bool = False

    @property
    def public_categories(self) -> tuple[str, ...]:
        return self.categories[: self.public_count]

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.minimum >= self.maximum:
            raise ValueError(f"minimum {self.minimum} is not below maximum {self.maximum}")
        if self.type != "number" and (self.unit or (self.minimum, self.maximum) != (-MAX_MAGNITUDE, MAX_MAGNITUDE)):
            raise ValueError(f"a {self.type} has no unit or range")
        return self


class Schema(FrozenModel):
    """The fields from `missing_values` on are training settings, which a retrain inherits.

    `missing_values`, `positive_class` and `threshold` also apply to the rows that are scored.
    """

    features: tuple[Feature, ...] = Field(min_length=1)
    task: Task
    target: str | None = None
    classes: tuple[Name, ...] = ()
    missing_values: tuple[str, ...] | None = None
    positive_class: str | None = None  # Set where there are two classes.
    threshold: float | None = Field(None, gt=0, lt=1)
    group: str | None = None
    time: str | None = None

    @property
    def positive_index(self) -> int:
        return self.classes.index(self.positive_class) if self.positive_class else 0

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def feature_types(self) -> dict[str, FeatureType]:
        return {feature.name: feature.type for feature in self.features}

    @property
    def is_numeric(self) -> bool:
        return all(feature.type == "number" for feature in self.features)

    @property
    def common_unit(self) -> str | None:
        """The unit that every feature has, if there is one."""
        units = {feature.unit for feature in self.features}
        return units.pop() if len(units) == 1 else None

    def find_features(self, feature_type: FeatureType) -> list[int]:
        """The indices of the features of `feature_type`."""
        return [index for index, feature in enumerate(self.features) if feature.type == feature_type]

    def replace_features(self, features: tuple[Feature, ...]) -> Self:
        return self.model_copy(update={"features": features})

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for field_name, names in ("features", self.feature_names), ("classes", self.classes):
            if len(set(names)) < len(names):
                raise ValueError(f"{field_name} has a repeated name")
        if (self.task == "classification") != bool(self.classes):
            raise ValueError(f"task is {self.task}, but there are {len(self.classes)} classes")
        if self.positive_class not in (self.classes if len(self.classes) == 2 else [None]):
            raise ValueError("positive_class must be one of the classes where there are two, and otherwise null")
        if self.threshold and not self.positive_class:
            raise ValueError("threshold needs two classes")
        return self
