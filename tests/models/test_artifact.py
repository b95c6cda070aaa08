import io
import json
import re
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iris_service.core.errors import ApplicationError
from iris_service.models.artifact import deserialize_version, serialize_version
from iris_service.service.row_schemas import create_row_schema
from iris_service.tables.records import RecordDecoder
from iris_service.training.report.html import render_report
from tests.support.data import FLOWERS, ROOT

ROWS = FLOWERS.iloc[:, :4].to_numpy()
PLACEHOLDERS = {
    "ESTIMATOR": ["network", "ensemble", "regressor", "neuron", "kmeans.K"],
    "AUTO": ["ensemble", "regressor"],
}


def load_arrays(version):
    with np.load(io.BytesIO(serialize_version(version, with_rows=True)), allow_pickle=False) as file:
        return dict(file)


@pytest.fixture(scope="module")
def arrays(tuned_version):
    return load_arrays(tuned_version)


@pytest.fixture(scope="module")
def all_arrays(arrays, churn_version, revenue_version):
    return [arrays, load_arrays(churn_version), load_arrays(revenue_version)]


def save_arrays(arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **{name: array for name, array in arrays.items() if array is not None})
    return buffer.getvalue()


def test_round_trip_preserves_predictions(tuned_version):
    reloaded = deserialize_version(serialize_version(tuned_version))
    assert reloaded.metadata == tuned_version.metadata
    assert (
        reloaded.get_predictor("network").predict(ROWS)["probabilities"]
        == tuned_version.get_predictor("network").predict(ROWS)["probabilities"]
    ).all()


def test_format_1_archive_loads():
    version = deserialize_version((ROOT / "tests/models/format-1.npz").read_bytes())
    assert version.get_predictor("network").predict(ROWS[:1])["probabilities"].ravel() == pytest.approx(
        [0.985121919, 0.014877219, 0.000000862], abs=1e-9
    )


def test_docs_list_every_array(all_arrays):
    documented_keys = set()
    page = (ROOT / "docs/format.md").read_text().partition("## The store")[0]
    for cell in re.findall(r"(?m)^\| (`.*?) \|", page):
        first_key, *sibling_names = re.findall("`(.*?)`", cell)
        for key in first_key, *(first_key.rpartition(".")[0] + name for name in sibling_names):
            placeholder, _, suffix = key.partition(".")
            documented_keys |= {f"{name}.{suffix}" for name in PLACEHOLDERS.get(placeholder, ())} or {key}
    assert documented_keys == {re.sub(r"^kmeans\.\d+", "kmeans.K", key) for arrays in all_arrays for key in arrays}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": np.array(3)}, "format 3.*upgrade"),
        ({"schema": None}, "no array 'schema'"),
        ({"estimators": np.array(["forest"])}, "no estimator of the type 'forest'"),
        ({"estimators": np.array(["network", "neuron"])}, "record.metrics.kmeans"),
        ({"neuron.class_indices": np.array([0, 3])}, "two different classes"),
        ({"neuron.class_indices": np.array([0, 1])}, "record.metrics.neuron.classes"),
        ({"network.w1": None}, "no array 'network.w1'"),
        ({"network.w1": np.zeros((6, 5))}, "network.w1 has the shape"),
        ({"network.b2": np.array([0, np.nan, 0])}, "not finite"),
        ({"network.b2": np.array([0, 1e300, 0])}, "beyond"),
        ({"network.b2": np.zeros(3, dtype=np.complex128)}, "not float64"),
        ({"scaler.scale": np.zeros(4)}, "not positive"),
        ({"sample.labels": np.full(150, 7)}, "outside the 3 classes"),
        ({"record": np.frombuffer(b"{}", np.uint8)}, "record.model"),
        ({"scaler.mean": np.array([{"a": 1}], dtype=object)}, "plain arrays"),
    ],
)
def test_inconsistent_archive_is_rejected(arrays, change, message):
    with pytest.raises(ApplicationError, match=message):
        deserialize_version(save_arrays(arrays | change))


def test_zip_bomb_is_rejected():
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("x.npy", "w") as file,
    ):
        for _ in range(257):
            file.write(bytes(2**20))
    with pytest.raises(ApplicationError, match="256 MiB"):
        deserialize_version(buffer.getvalue())


@given(st.data())
def test_corrupt_bytes_are_rejected_or_have_no_effect(tuned_version, data):
    content = bytearray(serialize_version(tuned_version))
    index = data.draw(st.integers(0, len(content) - 1))
    content[index : index + data.draw(st.sampled_from([1, 4, len(content)]))] = data.draw(st.binary(max_size=4))
    try:
        version = deserialize_version(bytes(content))
    except ApplicationError:
        return
    assert (
        version.get_predictor("network").predict(ROWS)["probabilities"]
        == tuned_version.get_predictor("network").predict(ROWS)["probabilities"]
    ).all()


@given(st.data())
def test_accepted_archive_can_be_scored_and_rendered(all_arrays, data):
    arrays = all_arrays[data.draw(st.integers(0, 2))]
    name = data.draw(st.sampled_from([*arrays, *["record"] * 25, *["schema"] * 15]))
    if name in ("record", "schema"):
        record = node = json.loads(arrays[name].tobytes())
        while isinstance(node, dict | list) and node:
            parent, key = node, data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
            node = parent[key] if data.draw(st.integers(0, 4)) else None
        parent[key] = data.draw(st.sampled_from([None, 0, -1, 1e308, "x", "setosa", [], {}, [1]]))
        replacement = np.frombuffer(json.dumps(record).encode(), np.uint8)
    else:
        original = arrays[name]
        extremes = [np.full(original.shape, value) for value in (1e101, -1e101, 1e-50, -1, 2**62)]
        replacement = data.draw(
            st.sampled_from(
                [original.ravel(), original[None], original.ravel()[:0], np.zeros_like(original), original.T, *extremes]
            )
        )
    try:
        version = deserialize_version(save_arrays(arrays | {name: replacement}))
    except ApplicationError:
        return
    cells = {
        "number": [5.1, 1e100, -1e100, None],
        "category": ["Plus", "x", None],
        "boolean": [True],
        "datetime": ["9999-12-31"],
    }
    columns = [cells[feature.type] for feature in version.schema.features]
    records = [[column[(row + index) % len(column)] for index, column in enumerate(columns)] for row in range(4)]
    rows = RecordDecoder(version.schema).decode(records).numbers
    for estimator in version.estimators.values():
        assert all(np.isfinite(array).all() for array in estimator.predict(rows).values())
    assert "Data and settings" in render_report(version)
    assert create_row_schema(version.schema)["required"] == version.schema.feature_names
