"""Built-in model definitions. A model's name selects a preset before training, and has no effect afterwards."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from iris_service.core.errors import InvalidInputError
from iris_service.core.schema import Feature
from iris_service.training.settings import RecipeName
lazy from iris_service.tables.targets import get_class_key, normalize_class_name  # It imports Polars.


@dataclass(frozen=True)
class Preset:
    """An empty field is inferred from the table."""

    features: tuple[Feature, ...] = ()
    plot_features: tuple[str, ...] = ()
    data_path: Path | None = None  # The table to train on if the user gives none.
    canonicalize_class: Callable[[str], str] = str
    recipe: RecipeName = "auto"

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    def find_class(self, classes: Sequence[str], name: str) -> int | None:
        """The index of the class that a setting names, in any spelling that the table could have."""
        key = get_class_key(self.canonicalize_class(normalize_class_name(name)))
        return next((index for index, label in enumerate(classes) if get_class_key(label) == key), None)

    def create_features_error(self, model_name: str) -> InvalidInputError:
        names = ", ".join(self.feature_names)
        return InvalidInputError(f"The features of {model_name} are always {names}: use another model name.")


def _canonicalize_species(label: str) -> str:
    """`Iris-setosa` and `Setosa` become `setosa`, so that retraining does not change the labels that callers see."""
    match = re.fullmatch(r"(?:iris|i\.)?[-_. ]*(setosa|versicolou?r|virginica)", label.casefold())
    return match[1].replace("our", "or") if match else label


IRIS = Preset(
    features=tuple(
        Feature(name=name, unit="cm", minimum=0, maximum=30, exclusive_minimum=True)
        for name in ("sepal_length", "sepal_width", "petal_length", "petal_width")
    ),
    plot_features=("petal_length", "petal_width"),
    data_path=Path(__file__).with_name("iris.csv"),
    canonicalize_class=_canonicalize_species,
    recipe="tuned",
)
PRESETS = {"iris": IRIS}


def get_preset(model_name: str) -> Preset:
    return PRESETS.get(model_name, Preset())
