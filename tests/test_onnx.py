"""onnx's checker and reference evaluator on exports. `scripts/check-onnx` does the same with onnxruntime."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator

from iris_service.training.export import export_artifact
from iris_service.training.publish import publish_version
from tests.support.assertions import assert_error_response
from tests.support.data import FLOWER, FLOWERS, LocalRegistry, fit_model, predict_frame, score_frame, to_csv
from tests.support.mixed import CHURN_TABLE, CUSTOMER, create_customers, select_columns
from tests.support.processes import ServerProcess, run_cli

FORMAT_1 = Path(__file__).with_name("compatibility") / "format-1"
TOLERANCE = 1e-5
CLASSIC_SETTINGS = {"recipe": "classic", "epochs": 200, "neuron_steps": 10}
EDGE_CELLS = {
    "age": [None, -1e6, 1e30],
    "spend": [None, 0, 1e-40, 3.4e38],
    "plan": [None, "NA", "pro max", "Never seen", "Legacy", "Unique"],
    "zip": [None, "2100", "10001.0", "99999"],
    "member": [None, False],
    "joined": [None, "2024-02-29T23:59:59.75", "1969-12-31 06:30", "2100-03-01T00:00:00Z", "2000-12-31"],
}
EDGE_ROWS = pd.DataFrame([CUSTOMER | {name: cell} for name, cells in EDGE_CELLS.items() for cell in cells])


def create_training_table(target):
    """`Legacy` has 3 rows and `Unique` has 1, and there is a second datetime, whose name sorts first."""
    frame = select_columns(create_customers(200), target).astype({"joined": str})
    frame.loc[:3, "plan"] = ["Legacy", "Legacy", "Legacy", "Unique"]
    return add_second_datetime(frame)


def add_second_datetime(frame):
    seconds = np.random.default_rng(0).integers(10**9, 2 * 10**9, len(frame))
    return frame.assign(active=pd.to_datetime(seconds, unit="s").astype(str))


MIXED_ROWS = add_second_datetime(pd.concat([CHURN_TABLE[:60].astype({"joined": str}), EDGE_ROWS], ignore_index=True))


def load_model(content):
    model = onnx.load_from_string(content)
    onnx.checker.check_model(model, full_check=True)
    return model


def get_metadata(model):
    return {entry.key: entry.value for entry in model.metadata_props}


def describe_tensor(value):
    tensor_type = value.type.tensor_type
    return value.name, (tensor_type.elem_type, [size.dim_param or size.dim_value for size in tensor_type.shape.dim])


def run_model(model, frame):
    inputs = {}
    for feature in json.loads(get_metadata(model)["features"]):
        cells = frame[feature["name"]]
        is_text = feature["type"] in ("category", "datetime")
        inputs[feature["input"]] = cells.fillna("").to_numpy(object) if is_text else cells.to_numpy(np.float32)
    [output] = ReferenceEvaluator(model).run(None, inputs)
    return output


def export_model(registry, name):
    return load_model(export_artifact(registry, name, None, "onnx", False))


def assert_agrees(model, version, frame):
    expected = predict_frame(version, frame)[version.network.target_output_name].T
    scale = 1 if version.schema.classes else version.network.target.deviation
    assert expected.std(axis=0).min() > 100 * TOLERANCE * scale
    np.testing.assert_allclose(run_model(model, frame), expected, rtol=0, atol=TOLERANCE * scale)


@pytest.fixture(scope="module")
def mixed_registry(tmp_path_factory, revenue_version):
    registry = LocalRegistry(tmp_path_factory.mktemp("onnx"))
    table = create_training_table("churn")
    versions = {
        "blend": fit_model(table, "blend", threshold=0.3, positive_class="Yes"),
        "tuned": fit_model(table, "tuned", recipe="tuned", hidden=4),
        "classic": fit_model(table, "classic", **CLASSIC_SETTINGS),
        "revenue": revenue_version,
        "segments": fit_model(FLOWERS.drop(columns="species"), "segments", task="cluster"),
    }
    for name, version in versions.items():
        publish_version(registry, name, version, "always")
    return registry


@pytest.fixture(scope="module")
def mixed_server(mixed_registry):
    with ServerProcess(mixed_registry.root) as server:
        yield server


@pytest.fixture
def train_and_export(tmp_path):
    def train_and_export(table, **settings):
        registry, version = LocalRegistry(tmp_path), fit_model(table, "table", **settings)
        publish_version(registry, "table", version, "always")
        return export_model(registry, "table"), version

    return train_and_export


@pytest.mark.parametrize("name", ["blend", "tuned", "classic", "revenue"])
def test_download_agrees_with_the_server(mixed_server, name):
    response = mixed_server.admin.get(f"/models/{name}/versions/1/artifact?format=onnx").raise_for_status()
    assert response.headers["content-type"] == "application/octet-stream"
    assert response.headers["content-disposition"] == f'attachment; filename="{name}-1.onnx"'
    model = load_model(response.content)
    scored = mixed_server.http.post(
        f"/models/{name}/predict?missing=impute", content=to_csv(MIXED_ROWS), headers={"accept": "text/csv"}
    )
    scored = pd.read_csv(io.BytesIO(scored.raise_for_status().content))
    if name == "revenue":
        expected, scale = scored.predicted_value, scored.predicted_value.std()
    else:
        expected, scale = scored[[f"probability_{label}" for label in json.loads(get_metadata(model)["classes"])]], 1
    np.testing.assert_allclose(run_model(model, MIXED_ROWS), expected, rtol=0, atol=TOLERANCE * scale)


def test_blend_uses_both_networks(mixed_registry):
    network = mixed_registry.load_version("blend").network
    assert network.tuned
    assert network.blend.exponents.min() > 0.01


def test_command_agrees_with_predict(registry, tmp_path):
    content = run_cli(registry.root, "export", "--format", "onnx", "--out", "-").stdout
    scored = pd.read_csv(io.BytesIO(run_cli(registry.root, "predict", stdin=to_csv(FLOWERS)).stdout))
    expected = scored.filter(like="probability_")
    np.testing.assert_allclose(run_model(load_model(content), FLOWERS), expected, rtol=0, atol=TOLERANCE)
    run_cli(registry.root, "export", "--out", tmp_path / "iris.onnx")
    assert (tmp_path / "iris.onnx").read_bytes() == content


def test_command_rejects_rows_and_writes_no_file(registry, tmp_path):
    path = tmp_path / "iris.onnx"
    process = run_cli(registry.root, "export", "--format", "onnx", "--with-rows", "--out", path, status=1)
    assert b"cannot hold training rows" in process.stderr
    assert not path.exists()


def test_inputs_output_and_metadata(mixed_registry):
    model = export_model(mixed_registry, "blend")
    assert dict(map(describe_tensor, [*model.graph.input, *model.graph.output])) == {
        **dict.fromkeys(["age", "spend", "member"], (onnx.TensorProto.FLOAT, ["n"])),
        **dict.fromkeys(["plan", "zip", "joined", "active"], (onnx.TensorProto.STRING, ["n"])),
        "probabilities": (onnx.TensorProto.DOUBLE, ["n", 2]),
    }
    assert {node.domain for node in model.graph.node} == {"", "ai.onnx.ml"}
    metadata = get_metadata(model)
    features = json.loads(metadata.pop("features"))
    assert features[0] == {"name": "age", "input": "age", "type": "number", "nullable": True}
    assert metadata == {
        "model": "blend",
        "version": "1",
        "task": "classification",
        "target": "churn",
        "classes": '["No", "Yes"]',
        "positive_class": "Yes",
        "threshold": "0.3",
    }


@pytest.mark.parametrize(("name", "shape"), [("blend", (2,)), ("tuned", (2,)), ("revenue", ())])
def test_zero_rows_and_one_row(mixed_registry, name, shape):
    model = export_model(mixed_registry, name)
    assert run_model(model, MIXED_ROWS[:0]).shape == (0, *shape)
    np.testing.assert_allclose(run_model(model, MIXED_ROWS[:1]), run_model(model, MIXED_ROWS)[:1], rtol=1e-12)


def test_calendar_agrees_around_leap_days(mixed_registry):
    """The first and last moments of February, of March and of a year, where leap days matter."""
    dates = [
        f"{year:04}-{suffix}"
        for year in [1, 1600, 1900, *range(1967, 1974), 2000, 2023, 2024, 2100, 9999]
        for suffix in ["01-01", "02-28T23:59:59", "03-01", "03-31 12:00", "12-31T23:59:59.999"]
    ]
    frame = add_second_datetime(pd.DataFrame([CUSTOMER | {"joined": date} for date in dates]))
    for name in "blend", "tuned":
        assert_agrees(export_model(mixed_registry, name), mixed_registry.load_version(name), frame)


def test_invalid_cell_gives_nan_for_its_row_alone(mixed_registry):
    dates = ["09/03/2024", "1709942400", "2023-02-29", "2024-03-00", "0000-01-01", "2024-03-09T10:00+02:00"]
    changes = [{}, {"member": 2}, {"spend": np.inf}, *({"joined": date} for date in dates)]
    frame = add_second_datetime(pd.DataFrame([CUSTOMER | change for change in changes]))
    for name in "blend", "revenue":
        output = run_model(export_model(mixed_registry, name), frame)
        assert np.isfinite(output[0]).all()
        assert np.isnan(output[1:]).all()


def test_rare_categories_are_not_disclosed(mixed_registry):
    model = export_model(mixed_registry, "blend")
    plan = json.loads(get_metadata(model)["features"])[2]
    assert sorted(plan["categories"]) == ["Basic", "Plus", "Pro max"]
    assert b"unique" not in model.SerializeToString().lower()


def test_export_depends_only_on_the_npz_without_rows(mixed_server, tmp_path):
    url = "/models/blend/versions/1/artifact"
    run_cli(tmp_path, "import", "-", "--model", "blend", stdin=mixed_server.admin.get(url).content)
    assert not list(tmp_path.rglob("*.rows.npz"))
    expected = mixed_server.admin.get(url, params={"format": "onnx"}).content
    assert export_artifact(LocalRegistry(tmp_path), "blend", 1, "onnx", False) == expected


def test_unusual_feature_names_and_a_logarithmic_target(train_and_export):
    rng = np.random.default_rng(0)
    names = ["value", "value_", "probabilities", "Unsqueeze_1", "constant_0", "n", 'größe / "日本" 🙂']
    frame = pd.DataFrame(rng.normal(size=(150, len(names))).round(3), columns=names)
    model, version = train_and_export(frame.assign(price=np.exp(frame.value + frame.n).round(4)), target="price")
    assert version.network.target.is_logarithmic
    assert [value.name for value in model.graph.input] == ["value__", *names[1:]]
    assert [value.name for value in model.graph.output] == ["value"]
    assert_agrees(model, version, frame)


@pytest.mark.parametrize("settings", [{}, CLASSIC_SETTINGS], ids=["auto", "classic"])
def test_categories_alone_with_many_values(train_and_export, settings):
    """The one-hot encoding has 32 indicators, and the later categories differ from a rare one."""
    codes = np.arange(1200) % 40
    frame = pd.DataFrame({"city": [f"City {code}" for code in codes], "label": np.where(codes % 3, "a", "b")})
    model, version = train_and_export(frame, **settings)
    assert_agrees(model, version, pd.DataFrame({"city": [*frame.city[:40], "city 7", "Elsewhere"]}))


def test_large_offsets_and_custom_missing_values(train_and_export):
    """Float32 holds neither the mean of `count` nor any `longitude`. `NA` is a category, as the setting omits it."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"count": 16e6 + rng.integers(0, 9, 200), "region": rng.choice(["NA", "EU", "-"], 200)})
    frame["label"] = np.where((frame["count"] > 16e6 + 4) ^ (frame.region == "NA"), "a", "b")
    frame.loc[:20, "count"] = -999
    frame["longitude"] = (-122.2 + rng.normal(0, 0.001, 200)).round(4)
    model, version = train_and_export(frame, missing_values=["-999", "-"], recipe="tuned", hidden=4)
    expected = score_frame(version, frame)["probabilities"].T
    np.testing.assert_allclose(run_model(model, frame), expected, rtol=0, atol=1e-8)


def test_format_1_versions(tmp_path):
    registry = LocalRegistry(shutil.copytree(FORMAT_1 / "store", tmp_path / "store"))
    for number in registry.list_versions("iris"):
        model = load_model(export_artifact(registry, "iris", number, "onnx", False))
        assert_agrees(model, registry.load_version("iris", number), FLOWERS)


def test_errors(mixed_server):
    admin, url = mixed_server.admin, "/models/tuned/versions/1/artifact"
    assert_error_response(mixed_server.http.get(f"{url}?format=onnx"), "unauthorized")
    assert_error_response(admin.get(f"{url}?format=onnx&with_rows=true"), "invalid_input", "with_rows")
    assert_error_response(admin.get(f"{url}?format=pmml"), "invalid_input", "onnx", field="format")
    assert_error_response(admin.get("/models/segments/versions/1/artifact?format=onnx"), "conflict", "no network")
    assert_error_response(admin.get("/models/tuned/versions/9/artifact?format=onnx"), "not_found")
    content = admin.get(f"{url}?format=onnx").content
    assert_error_response(admin.post("/models/tuned/versions", content=content), "unreadable", "ONNX")


def test_openapi_describes_the_format(mixed_server):
    document = mixed_server.http.get("/openapi.json").json()
    operation = document["paths"]["/models/{name}/versions/{number}/artifact"]["get"]
    [schema] = [parameter["schema"] for parameter in operation["parameters"] if parameter["name"] == "format"]
    assert (schema["enum"], schema["default"]) == (["npz", "onnx"], "npz")
    assert operation["responses"]["501"]["content"] == operation["responses"]["4XX"]["content"]


def test_only_onnx_export_needs_the_extra(registry, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['onnx'] = None\n")
    install_command = "pip install 'iris-service[onnx]'"
    with ServerProcess(registry.root, PYTHONPATH=tmp_path) as server:
        server.http.post("/predict", json=FLOWER).raise_for_status()
        server.admin.get("/models/iris/versions/1/artifact").raise_for_status()
        response = server.admin.get("/models/iris/versions/1/artifact?format=onnx")
        assert_error_response(response, "missing_extra", install_command)
    arguments = ["export", "--format", "onnx", "--out", "-"]
    process = run_cli(registry.root, *arguments, status=1, variables={"PYTHONPATH": tmp_path})
    assert install_command in process.stderr.decode()
