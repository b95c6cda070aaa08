"""Tables, models and registries for the tests."""

import io
import json
from pathlib import Path

import pandas as pd
import polars as pl

from iris_service.core.batch import FeatureBatch
from iris_service.core.limits import ModelLimits
from iris_service.core.schema import Feature
from iris_service.core.settings import validate_settings
from iris_service.core.validation import FeatureValidator
from iris_service.service.inference import InferenceSession
from iris_service.service.loaded_model import LoadedModel
from iris_service.service.options import PredictOptions
from iris_service.storage.directory import DirectoryBlobStore
from iris_service.storage.registry import ModelRegistry
from iris_service.tables.features import BlockDecoder, locate_features
from iris_service.tables.matching import FeatureMatcher
from iris_service.tables.options import ParseOptions
from iris_service.tables.reader import read_table
from iris_service.tables.records import RecordDecoder
from iris_service.training.pipeline import train_version
from iris_service.training.prepare import prepare_dataset
from iris_service.training.presets import IRIS, Preset
from iris_service.training.settings import TrainingSettings

ROOT = Path(__file__).parents[2]
FLOWER = {"sepal_length": 5.1, "sepal_width": 3.5, "petal_length": 1.4, "petal_width": 0.2}
FEATURES = list(FLOWER)
FLOWERS = pd.read_csv(IRIS.data_path)
QUICK_SETTINGS = {"recipe": "classic", "epochs": 1500, "neuron_steps": 10}
LONG_RUNNING_SETTINGS = {"recipe": "classic", "epochs": 10**7}


class LocalRegistry(ModelRegistry):
    """A registry in a directory, with the paths that docs/format.md gives."""

    def __init__(self, root):
        super().__init__(DirectoryBlobStore(root))
        self.root = root

    def get_state_path(self, name):
        return self.root / "models" / name / "state.json"

    def get_archive_path(self, name, version_number):
        return self.root / "models" / name / f"{version_number}.npz"

    def list_temporary_files(self):
        return [path for path in self.root.rglob("*") if path.name == ".pending" or path.suffix == ".input"]


def to_csv(frame, **options):
    return frame.to_csv(**{"index": False} | options).encode()


def to_parquet(frame):
    """Through Polars, as pandas would need PyArrow."""
    buffer = io.BytesIO()
    pl.DataFrame(
        {name: [None if pd.isna(cell) else cell for cell in frame[name].tolist()] for name in frame}
    ).write_parquet(buffer)
    return buffer.getvalue()


def parse_values(content, features=("a", "b"), **options):
    """A file's rows, as scoring decodes them for a model of numeric `features`."""
    table = read_table(io.BytesIO(content), ParseOptions(**options), features)
    features = [Feature(name=name) for name in features]
    decoder = BlockDecoder(table, features, locate_features(table, FeatureMatcher(features)))
    parsed_rows = []
    for block in table.blocks:
        rows, errors, *_ = FeatureValidator(features).validate(decoder.decode(block))
        if errors:
            raise errors.create_error(errors.indices)
        parsed_rows += rows.tolist()
    return parsed_rows


def prepare_table(table, **settings):
    """The dataset of a frame or a file's bytes, for a model with no preset."""
    settings = validate_settings(TrainingSettings, settings)
    source = io.BytesIO(table if isinstance(table, bytes) else to_csv(table))
    return prepare_dataset(read_table(source, settings), Preset(), settings, ModelLimits())


def decode_frame(version, frame):
    return RecordDecoder(version.schema).decode(json.loads(frame.to_json(orient="records", date_format="iso"))).numbers


def predict_frame(version, frame, estimator_name=None):
    return version.estimators.get(estimator_name, version.network).predict(decode_frame(version, frame))


def score_frame(version, frame, **options):
    """The output arrays of `/predict` with `options`."""
    session = InferenceSession(LoadedModel(version, b""), PredictOptions(**options), observers=[])
    return session.predict(FeatureBatch(decode_frame(version, frame))).arrays


def fit_model(table=None, model="iris", **settings):
    """A version, trained in this process from a frame or a file's bytes."""
    source = None if table is None else io.BytesIO(table if isinstance(table, bytes) else to_csv(table))
    return train_version(LocalRegistry(ROOT / "no-such-store"), model, source, TrainingSettings(**settings))
