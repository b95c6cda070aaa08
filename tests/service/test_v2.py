import json

import numpy as np
import pytest
import tritonclient.http as triton
from hypothesis import given
from hypothesis import strategies as st
from tritonclient.utils import InferenceServerException

from tests.support.assertions import assert_error_response
from tests.support.data import FLOWER, FLOWERS

ROWS = FLOWERS.iloc[::10, :4].to_numpy()
TENSOR = {"name": "x", "shape": [1, 4], "datatype": "FP64", "data": [5, 3.5, 1.4, 0.2]}
PATH = "/v2/models/iris/infer"


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as instance:
        yield instance


def create_input(name, array, datatype="FP64", **options):
    return triton.InferInput(name, array.shape, datatype).set_data_from_numpy(array, **options)


def post_binary(app, header_json, binary_data, length=None):
    header_json = json.dumps(header_json).encode()
    return app.http.post(
        PATH,
        content=header_json + binary_data,
        headers={"inference-header-content-length": length or str(len(header_json))},
    )


def test_metadata(client):
    assert [client.is_server_live(), client.is_server_ready(), client.is_model_ready("iris", "2")] == [True] * 3
    assert not client.is_model_ready("rose")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_repository_index() == [{"name": "iris", "version": "1", "state": "READY", "reason": ""}]
    metadata = client.get_model_metadata("iris")
    assert (metadata["inputs"][0]["shape"], metadata["parameters"]["features"]) == ([-1, 4], list(FLOWER))


def test_model_config(client):
    assert "model_configuration" in client.get_server_metadata()["extensions"]
    assert client.get_model_config("iris") == {
        "name": "iris",
        "platform": "iris_service_npz",
        "max_batch_size": 0,
        "input": [{"name": "features", "data_type": "TYPE_FP64", "dims": [-1, 4]}],
        "output": [
            {"name": "label", "data_type": "TYPE_STRING", "dims": [-1]},
            {"name": "probabilities", "data_type": "TYPE_FP64", "dims": [-1, 3]},
            {"name": "unusual", "data_type": "TYPE_BOOL", "dims": [-1]},
            {"name": "cluster", "data_type": "TYPE_INT64", "dims": [-1]},
        ],
    }
    assert client.get_model_config("iris", "2") == client.get_model_config("iris")
    for arguments in ("rose",), ("iris", "9"):
        with pytest.raises(InferenceServerException, match="404"):
            client.get_model_config(*arguments)


def test_frame_outputs_as_binary_tensors(client):
    inputs = [create_input("x", ROWS)]
    whole, columns = (client.infer("iris", inputs, parameters=value) for value in (None, {"content_type": "pd"}))
    assert columns.as_numpy("label")[:, 0].tolist() == whole.as_numpy("label").tolist()
    assert columns.as_numpy("probability_versicolor")[:, 0].tolist() == whole.as_numpy("probabilities")[:, 1].tolist()


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        ([create_input("anything", ROWS)], {}),
        ([create_input("x", ROWS, binary_data=False)], {"request_compression_algorithm": "gzip"}),
        (
            [create_input(name.title(), ROWS[:, index]) for index, name in list(enumerate(FLOWER))[::-1]],
            {"request_compression_algorithm": "deflate"},
        ),
    ],
)
def test_triton_client_results_match_predict(server, client, inputs, options):
    expected = server.http.post("/predict?version=2", json=ROWS.tolist()).json()["predictions"]
    clusters = server.http.post("/cluster?version=2", json=ROWS.tolist()).json()["predictions"]
    result = client.infer("iris", inputs, model_version="2", request_id="r1", **options)
    assert [label.decode() for label in result.as_numpy("label")] == [row["label"] for row in expected]
    assert result.as_numpy("probabilities").tolist() == [list(row["probabilities"].values()) for row in expected]
    assert result.as_numpy("unusual").tolist() == [row["unusual"] for row in expected]
    assert result.as_numpy("cluster").tolist() == [row["cluster"] for row in clusters]
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("r1", "2")


def test_requested_outputs_for_a_large_tensor(client):
    rows = np.tile(ROWS.astype(np.float32), (10_000, 1))
    outputs = [triton.InferRequestedOutput("label", binary_data=False), triton.InferRequestedOutput("cluster")]
    result = client.infer("iris", [create_input("x", rows, "FP32")], outputs=outputs)
    assert result.get_output("label")["data"][-15::6] == ["setosa", "versicolor", "virginica"]
    assert (result.as_numpy("cluster").shape, result.as_numpy("probabilities")) == ((150_000,), None)


def test_nan_in_a_binary_tensor(client):
    rows = ROWS.copy()
    rows[2, 1] = np.nan
    with pytest.raises(InferenceServerException, match=r"422.*Row 3: sepal_width"):
        client.infer("iris", [create_input("x", rows)])


def test_nested_data(app):
    flat, nested = (
        app.http.post(PATH, json={"inputs": [TENSOR | {"data": data}]}) for data in ([5, 3, 1, 1], [[5, 3, 1, 1]])
    )
    assert (flat.status_code, flat.json()) == (200, nested.json())


@pytest.mark.parametrize(
    ("change", "expected_text"),
    [
        ({"shape": [4, 1]}, "[n, 4]"),
        ({"shape": [2, 4]}, "needs 8"),
        ({"shape": [-1, 4]}, "shape"),
        ({"datatype": "BYTES"}, "numeric"),
        ({"datatype": "INT32"}, "INT32 cannot"),
        ({"data": [5, 3, True, 1]}, "petal_length"),
        ({"data": [[5, 3], [1, 1]]}, "4 values"),
        ({"data": None}, "either"),
        ({"parameters": {"binary_data_size": 32}}, "0 follow"),
    ],
)
def test_invalid_tensor_is_rejected(app, change, expected_text):
    assert_error_response(app.http.post(PATH, json={"inputs": [TENSOR | change]}), "invalid_input", expected_text)


def test_invalid_byte_counts_and_outputs_are_rejected(app):
    header_json = {"inputs": [TENSOR | {"data": None, "parameters": {"binary_data_size": 16}}]}
    assert_error_response(post_binary(app, header_json, bytes(16)), "invalid_input", "needs 32")
    assert_error_response(post_binary(app, header_json, bytes(17)), "invalid_input", "17 follow")
    assert_error_response(post_binary(app, header_json, bytes(16), "9999"), "unreadable", "Inference-Header")
    assert_error_response(
        app.http.post(PATH, json={"inputs": [TENSOR], "outputs": [{"name": "y"}]}), "invalid_input", "'label'"
    )
    assert_error_response(
        app.http.post(PATH, json={"inputs": [TENSOR | {"shape": [2**40, 4]}]}), "too_large", "max_rows"
    )


@st.composite
def draw_request(draw):
    arbitrary_values = st.recursive(
        st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3), st.lists, max_leaves=6
    )
    rows, binary_data, inputs = draw(st.integers(0, 2)), b"", []
    for name, shape in draw(st.sampled_from([[("x", [rows, 4])], [(name, [rows]) for name in FLOWER]])):
        datatype, size = draw(st.sampled_from([("FP16", 2), ("FP32", 4), ("FP64", 8), ("INT8", 1), ("UINT64", 8)]))
        instance, count = {"name": name, "shape": shape, "datatype": datatype}, int(np.prod(shape))
        if draw(st.booleans()):
            binary_data += draw(st.binary(min_size=count * size, max_size=count * size))
            instance["parameters"] = {"binary_data_size": count * size}
        else:
            instance["data"] = draw(st.lists(st.integers(1, 9) | arbitrary_values, min_size=count, max_size=count))
        inputs.append(
            instance
            | draw(st.just({}) | st.dictionaries(st.sampled_from(list(instance)), arbitrary_values, max_size=1))
        )
    return {"inputs": inputs, "parameters": {"binary_data_output": draw(st.booleans())}}, binary_data


@given(draw_request())
def test_arbitrary_tensors_are_scored_or_rejected(app, body):
    assert post_binary(app, *body).status_code in (200, 400, 413, 422)


@pytest.mark.parametrize("datatype", ["FP64", "FP32", "FP8", "INT32"])
@pytest.mark.parametrize(
    "first_value",
    ["5", "5.125e0", "-1", "true", "null", '"5"', '"]"', "[5]", "NaN", "1e999", "1" + "0" * 30, "5,5", ""],
)
def test_large_and_small_json_tensors_are_parsed_alike(app, datatype, first_value):
    """Only a body of 2 KiB or more goes to simdjson."""
    body = json.dumps({"inputs": [TENSOR | {"datatype": datatype}], "id": "a"}).replace("[5,", f"[{first_value},")
    expected, actual = (app.http.post(PATH, content=content) for content in (body, body.ljust(3000)))
    assert (actual.status_code, actual.content) == (expected.status_code, expected.content)


@pytest.mark.parametrize(
    "document",
    [
        {"parameters": {"data": [6, 3, 5, 2]}, "inputs": [TENSOR]},
        {"parameters": {"data": [6, 3, 5, 2]}, "inputs": [TENSOR | {"data": []}]},
        {"id": '"data": [6, 3, 5, 2]', "inputs": [TENSOR]},
        {"inputs": [TENSOR | {"parameters": {"binary_data_size": 0}}]},
        {"inputs": [TENSOR | {"name": name, "shape": [1], "data": [value]} for name, value in FLOWER.items()]},
    ],
)
def test_large_json_body_uses_only_its_tensors_data(app, document):
    expected, actual = (app.http.post(PATH, content=json.dumps(document).ljust(size)) for size in (0, 3000))
    assert (actual.status_code, actual.content) == (expected.status_code, expected.content)
