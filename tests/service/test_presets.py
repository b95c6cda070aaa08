"""`iris` is a preset: a version's behavior comes from its stored schema, and not from its name."""

import json
import struct

import pytest

from iris_service.models.artifact import serialize_version
from tests.support.assertions import assert_error_response
from tests.support.data import FEATURES, FLOWER, FLOWERS, ROOT, fit_model, to_csv

FORMAT_1_MODELS = ROOT / "tests/compatibility/format-1/store/models"
IN_MILLIMETRES = {f"{name} (mm)": 10 * value for name, value in FLOWER.items()}
TABLE_IN_INCHES = to_csv((FLOWERS[FEATURES] / 2.54).add_suffix(" (in)"))
TENSORS_IN_MILLIMETRES = {
    "inputs": [
        {"name": name, "shape": [1], "datatype": "FP64", "data": [value]} for name, value in IN_MILLIMETRES.items()
    ]
}


def collect_responses(app, model_name):
    """Responses that depend on units and ranges, without the model's name and version number."""
    responses = [
        app.http.post(f"/models/{model_name}/predict", json=IN_MILLIMETRES),
        app.http.post(f"/models/{model_name}/predict", json=FLOWER | {"sepal_length": 51}),
        app.http.post(f"/models/{model_name}/cluster", content=TABLE_IN_INCHES),
        app.http.post(f"/v2/models/{model_name}/infer", json=TENSORS_IN_MILLIMETRES),
        app.http.get(f"/models/{model_name}"),
    ]
    assert [response.status_code for response in responses] == [200, 422, 200, 200, 200]
    identifiers = "name", "model_name", "version", "model_version", "live", "versions"
    return [{key: value for key, value in response.json().items() if key not in identifiers} for response in responses]


@pytest.mark.parametrize("format_number", [1, 2])
def test_export_imported_under_another_name_gives_the_same_responses(isolated_app, format_number):
    if format_number == 1:
        isolated_app.registry.get_archive_path("iris", 1).write_bytes((FORMAT_1_MODELS / "iris/1.npz").read_bytes())
    archive = isolated_app.admin.get("/models/iris/versions/1/artifact").content
    isolated_app.admin.post("/models/copy/versions", content=archive).raise_for_status()
    assert collect_responses(isolated_app, "copy") == collect_responses(isolated_app, "iris")
    assert isolated_app.http.post("/models/copy/predict", json=IN_MILLIMETRES).json()["label"] == "setosa"
    assert "distortion (cm\\u00b2)" in isolated_app.admin.get("/models/copy/versions/1/report").text


def test_retraining_a_copy_keeps_its_units(isolated_app):
    isolated_app.admin.post("/models/copy/versions", content=isolated_app.registry.read_archive("iris", 1))
    result = isolated_app.admin.post("/models/copy/train?recipe=tuned", content=to_csv(FLOWERS.iloc[:, ::-1])).json()[
        "result"
    ]
    assert (result["version"], result["reason_code"]) == (2, "passed")
    assert collect_responses(isolated_app, "copy") == collect_responses(isolated_app, "iris")


def test_version_imported_as_iris_gets_the_presets_units(isolated_app):
    archive = serialize_version(fit_model(FLOWERS, "other"))
    assert isolated_app.admin.post("/models/iris/versions", content=archive).json()["promoted"]
    assert isolated_app.http.post("/predict", json=IN_MILLIMETRES).json()["label"] == "setosa"
    response = isolated_app.http.post("/predict", json=FLOWER | {"sepal_length": 51})
    assert_error_response(response, "invalid_input", field="sepal_length")


def test_format_1_model_with_another_name_has_no_unit(isolated_app):
    isolated_app.admin.post("/models/petals/versions", content=(FORMAT_1_MODELS / "petals/1.npz").read_bytes())
    assert isolated_app.http.get("/models/petals").json()["unit"] is None
    assert isolated_app.http.post("/models/petals/cluster", json=[[-1, 99]]).status_code == 200


def test_unit_conversion_of_extreme_values_is_a_validation_error(app):
    names = [f"{name} (in)" for name in FEATURES]
    response = app.http.post("/predict", content=",".join(names) + "\n1.7e308,1,1,1\n")
    assert_error_response(response, "invalid_input", field="sepal_length")

    inputs = [{"name": name, "shape": [1], "datatype": "FP64", "parameters": {"binary_data_size": 8}} for name in names]
    header = json.dumps({"inputs": inputs}).encode()
    for value in struct.pack("<d", 1.7e308), struct.pack("<Q", 0x7FF0000000000001):  # The second is a signalling NaN.
        headers = {"inference-header-content-length": str(len(header))}
        response = app.http.post("/v2/models/iris/infer", content=header + value * 4, headers=headers)
        assert_error_response(response, "invalid_input", field="sepal_length")
