"""Runs on MLServer's Python. It checks the server whose URL is its argument, and prints each request as JSON."""

import io
import json
import sys
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
from mlserver.codecs import DatetimeCodec, PandasCodec
from mlserver.types import InferenceResponse, MetadataModelResponse, MetadataServerResponse, RepositoryIndexResponse

MODEL_ACTIONS = {"churn": "predict", "revenue": "predict", "segments": "cluster"}
OUTPUT_NAMES = {"predicted_label": "label", "predicted_value": "value"}
CUSTOMERS = pd.DataFrame(
    {
        "note": ["a", "é", "c"],
        "age": [31, np.nan, 64],
        "spend": [120, 950, 40],
        "plan": pd.Categorical(["Plus", None, "Pro max"]),
        "zip": ["02100", "10001", "94110"],
        "member": [True, False, True],
        "joined": pd.to_datetime(["2024-03-09 00:00", "2023-07-04 12:30", "2024-10-01 00:00"]),
    }
)


def send_request(path, body=None, accept="application/json"):
    with urlopen(Request(sys.argv[1] + path, body and body.encode(), {"accept": accept})) as response:
        return response.read()


def convert_to_objects(frame):
    """The codec raises on pandas' types for text, categories and dates, and on a missing cell among text."""
    names = frame.select_dtypes(exclude=["number", "bool"]).columns
    return frame.assign(**{name: frame[name].astype("string").fillna("").astype(object) for name in names})


def iterate_requests(use_bytes):
    """Each request's name, the table that it holds, and the request."""
    objects = convert_to_objects(CUSTOMERS)
    yield "mixed", CUSTOMERS, PandasCodec.encode_request(objects, use_bytes=use_bytes)
    yield "one row", CUSTOMERS[:1], PandasCodec.encode_request(objects[:1], use_bytes=use_bytes)
    yield "no rows", CUSTOMERS[:0], PandasCodec.encode_request(objects[:0], use_bytes=use_bytes)

    # The codec writes each element of these columns as JSON text.
    not_text = objects.astype({"age": object, "member": object}).assign(zip=np.array(["02100", 10001, 94110], object))
    yield "objects", CUSTOMERS, PandasCodec.encode_request(not_text, use_bytes=use_bytes)

    request = PandasCodec.encode_request(objects.drop(columns="joined"), use_bytes=use_bytes)
    request.inputs.append(DatetimeCodec.encode_input("joined", CUSTOMERS.joined.tolist(), use_bytes=use_bytes))
    yield "datetime codec", CUSTOMERS, request


def check_request(model, table, request):
    content = send_request(f"/v2/models/{model}/infer", request.model_dump_json())
    actual = PandasCodec.decode_response(InferenceResponse.model_validate_json(content))
    scored = send_request(f"/models/{model}/{MODEL_ACTIONS[model]}", table.to_csv(index=False), "text/csv")
    expected = pd.read_csv(io.BytesIO(scored)).rename(columns=OUTPUT_NAMES)
    names = expected.columns.difference([*table, "model_version", "distance", "cluster_label"])
    assert actual[names].to_dict("list") == expected[names].to_dict("list"), (actual, expected)


def check_server():
    MetadataServerResponse.model_validate_json(send_request("/v2"))
    index = RepositoryIndexResponse.model_validate_json(send_request("/v2/repository/index", "{}"))
    assert [item.name for item in index] == list(MODEL_ACTIONS)
    for model in MODEL_ACTIONS:
        assert len(MetadataModelResponse.model_validate_json(send_request(f"/v2/models/{model}")).inputs) == 6
    for use_bytes in True, False:
        for name, table, request in iterate_requests(use_bytes):
            for model in MODEL_ACTIONS:
                check_request(model, table, request)
            record = {"name": name, "use_bytes": use_bytes, "csv": table.to_csv(index=False)}
            print(json.dumps(record | {"body": request.model_dump_json()}))


if __name__ == "__main__":
    check_server()
