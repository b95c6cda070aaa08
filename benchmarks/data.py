"""The benchmarks' models and rows."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.datasets import load_digits, make_classification

from iris_service.storage.registry import open_registry
from iris_service.tables.records import RecordDecoder
from iris_service.training.pipeline import train_version
from iris_service.training.presets import IRIS
from iris_service.training.publish import publish_version
from iris_service.training.settings import TrainingSettings

FLOWERS = pd.read_csv(IRIS.data_path)
DIGITS = pd.DataFrame(load_digits().data).add_prefix("pixel_")
_EMPTY_REGISTRY = open_registry(Path(__file__).with_name("no-such-store"))


def fit_model(frame, model_name, **settings):
    source = io.BytesIO(frame.to_csv(index=False).encode())
    return train_version(_EMPTY_REGISTRY, model_name, source, TrainingSettings(**settings))


def decode_rows(schema, frame):
    return RecordDecoder(schema).decode(json.loads(frame.to_json(orient="records"))).numbers


def decode_targets(schema, frame):
    return frame[schema.target].map(schema.classes.index if schema.classes else float).to_numpy(float)


def populate_store(store_directory):
    registry = open_registry(store_directory)
    publish_version(registry, "iris", fit_model(FLOWERS, "iris", recipe="classic"), "auto")
    publish_version(
        registry, "digits", fit_model(DIGITS.assign(label=load_digits().target), "digits", recipe="tuned"), "auto"
    )


def generate_flowers(row_count):
    """Fisher's measurements, resampled with noise and rounded to 0.01 cm."""
    rng = np.random.default_rng(row_count)
    sample = FLOWERS[IRIS.feature_names].iloc[rng.integers(len(FLOWERS), size=row_count)]
    return (sample + rng.normal(0, 0.1, sample.shape)).round(2).clip(lower=0.01)


def write_flowers(row_count, path):
    frame = pl.DataFrame(generate_flowers(row_count).to_numpy(), IRIS.feature_names)
    write_frame = frame.write_json if path.suffix == ".json" else frame.write_csv
    write_frame(path)
    return path


def generate_labelled_rows(row_count):
    x, y = make_classification(row_count, 10, n_informative=6, n_classes=4, random_state=row_count)
    return pd.DataFrame(x.round(4)).add_prefix("f").assign(label=y)


def generate_orders(row_count):
    """Twenty columns of every type, with missing cells, and a `returned` that depends on several of them."""
    rng = np.random.default_rng(row_count)
    columns = {f"measure_{index}": rng.lognormal(0, 0.7, row_count).round(3) for index in range(9)}
    effects = 0
    for size in 3, 5, 8, 12, 50, 800:
        codes = rng.zipf(1.3, row_count) % size
        columns[f"kind_{size}"] = np.array([f"kind {code} of {size}" for code in range(size)], dtype=object)[codes]
        effects = effects + np.random.default_rng(size).normal(0, 0.5, size)[codes]
    frame = pd.DataFrame(columns).assign(
        order=[f"A{index:07}" for index in range(row_count)],
        age=rng.integers(18, 90, row_count),
        gift=rng.random(row_count) < 0.2,
        member=rng.choice(["yes", "no"], row_count),
        placed=pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 1000, row_count), unit="D"),
    )
    logits = effects + np.log(frame.measure_0) * (1 - 2 * frame.gift) + 1.5 * (frame.measure_1 > 2)
    logits += np.sin(frame.age / 8) + (frame.placed.dt.day_of_week > 4) - 1
    frame["returned"] = np.where(rng.logistic(size=row_count) < logits, "yes", "no")
    for name in "measure_1", "measure_2", "kind_8":
        frame[name] = frame[name].mask(rng.random(row_count) < 0.1)
    return frame


def encode_json(value):
    return json.dumps(value, separators=(",", ":")).encode()


SINGLE_ROW = encode_json(generate_flowers(1).iloc[0].to_dict())
