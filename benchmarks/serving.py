"""Requests over HTTP. Each server must give the same predictions before it is timed."""

import shutil
from contextlib import ExitStack
from functools import partial

import httpx
import numpy as np
from tritonclient.http import InferResult

from benchmarks.data import DIGITS, SINGLE_ROW, encode_json, generate_flowers
from benchmarks.processes import BOTH_CORES, start_server
from benchmarks.timing import Request, measure_interleaved, measure_seconds, print_comparison, run_wrk
from iris_service.client import Client

INFER_PATH = "/v2/models/iris/infer"
_JSON_LENGTH_HEADER = "Inference-Header-Content-Length"
_TWO_OUTPUTS = {"outputs": [{"name": "label"}, {"name": "probabilities"}]}
_SECONDS_PER_SERVER = 9
_WARM_UP_ATTEMPTS = 100


def create_tensor(rows):
    return {"name": "x", "shape": list(rows.shape), "datatype": "FP64", "data": rows.to_numpy().ravel().tolist()}


def fetch_outputs(request):
    """Each output's values, flattened, from a response of objects or of JSON or binary tensors."""
    headers = {"content-type": "application/json"} | {name: str(value) for name, value in request.headers.items()}
    for _ in range(_WARM_UP_ATTEMPTS):  # A peer may accept connections before its workers are ready.
        response = httpx.post(request.url, content=request.body, headers=headers, timeout=60)
        if response.is_success:
            break
    if json_length := response.raise_for_status().headers.get(_JSON_LENGTH_HEADER):
        result = InferResult.from_response_body(response.content, header_length=int(json_length))
        arrays = {output["name"]: result.as_numpy(output["name"]) for output in result.get_response()["outputs"]}
        return {
            name: array.ravel().tolist() for name, array in (arrays | {"label": arrays["label"].astype(str)}).items()
        }
    body = response.json()
    if "outputs" in body:
        return {output["name"]: output["data"] for output in body["outputs"]}
    rows = body.get("predictions", [body])
    probabilities = [value for row in rows for value in row["probabilities"].values()]
    return {name: [row[name] for row in rows] for name in rows[0]} | {"probabilities": probabilities}


def assert_same_predictions(*requests):
    """Every output of the others must equal the first's."""
    expected, *others = map(fetch_outputs, requests)
    for outputs in others:
        np.testing.assert_allclose(outputs.pop("probabilities"), expected["probabilities"], rtol=0, atol=1e-12)
        assert outputs.items() <= expected.items()


def measure_requests(*requests, metric="requests_per_second", connections=32, seconds=1, **options):
    """Short rounds track the machine's drift best, but slow requests need longer ones."""

    def measure_request(request):
        return getattr(run_wrk(request, connections, seconds, **options), metric)

    measurements = (partial(measure_request, request) for request in requests)
    return measure_interleaved(*measurements, rounds=_SECONDS_PER_SERVER // seconds)


def measure_single_rows(store_directory):
    titles_by_peer = {
        "fastapi": "Tuned FastAPI",
        "mosec": "mosec, no batching",
        "mosec-unusual": "mosec, no batching, with `unusual`",
        "mosec-batching": "mosec, batches of 32",
        "mlserver": "MLServer",
    }
    peer_titles = list(titles_by_peer.values())
    with ExitStack() as stack:
        names = "ours", *titles_by_peer
        *urls, mlserver_url = (stack.enter_context(start_server(name, store_directory)).url for name in names)
        requests = [Request(f"{url}/predict", SINGLE_ROW) for url in urls]
        tensor_body = encode_json({"inputs": [create_tensor(generate_flowers(1))], **_TWO_OUTPUTS})
        requests.append(Request(mlserver_url + INFER_PATH, tensor_body))
        assert_same_predictions(*requests)
        cluster_rate, predict_rate, *peer_rates = measure_requests(Request(f"{urls[0]}/cluster", SINGLE_ROW), *requests)
        latency, *peer_latencies = measure_requests(*requests, metric="median_latency_ms", connections=1)
    for title, rate in zip(peer_titles, peer_rates, strict=True):
        print_comparison("One row, 32 connections, `/predict`", "req/s", predict_rate, title, rate)
    for title, rate in zip(peer_titles[:2], peer_rates, strict=False):
        print_comparison("One row, 32 connections, `/cluster`", "req/s", cluster_rate, title, rate)
    for title, peer_latency in zip(peer_titles, peer_latencies, strict=True):
        print_comparison("One row, 1 connection, median", "ms", latency, title, peer_latency)


def measure_tensors(store_directory):
    with start_server("ours", store_directory) as server, start_server("mlserver", store_directory) as peer:
        for row_count, selection in (1000, {}), (30_000, {}), (1000, _TWO_OUTPUTS):
            rows = generate_flowers(row_count)
            body = encode_json({"inputs": [create_tensor(rows)], **selection})
            requests = [Request(server.url + INFER_PATH, body), Request(peer.url + INFER_PATH, body)]

            binary_data = rows.to_numpy().tobytes()
            tensor = create_tensor(rows) | {"data": None, "parameters": {"binary_data_size": len(binary_data)}}
            header = encode_json({"inputs": [tensor], "parameters": {"binary_data_output": True}, **selection})
            requests.append(Request(server.url + INFER_PATH, header + binary_data, {_JSON_LENGTH_HEADER: len(header)}))
            assert_same_predictions(*requests)
            json_rate, peer_rate, binary_rate = np.array(measure_requests(*requests, connections=4)) * row_count / 1000
            work, suffix = f"{row_count:,} rows as V2", ", labels and probabilities only" if selection else ""
            print_comparison(f"{work} JSON{suffix}", "k rows/s", json_rate, "MLServer", peer_rate)
            print_comparison(f"{work} binary{suffix}", "k rows/s", binary_rate, "MLServer's JSON", peer_rate)


def measure_objects(store_directory):
    frames_by_model = {"iris": map(generate_flowers, (37, 1000, 30_000)), "digits": [DIGITS[:1], DIGITS[:1000]]}
    for model_name, frames in frames_by_model.items():
        with (
            start_server("ours", store_directory) as server,
            start_server("fastapi", store_directory, model_name) as peer,
        ):
            for frame in frames:
                records = frame.to_dict("records")
                if len(records) == 1:
                    work, body, peer_path, options = "One row", encode_json(records[0]), "/predict", {}
                else:
                    work, body, peer_path = f"{len(records):,} rows as objects", encode_json(records), "/batch"
                    options = {"connections": 4, "seconds": 3}
                if model_name == "digits":
                    work += ", a named model of 64 features"
                requests = (
                    Request(f"{server.url}/models/{model_name}/predict", body),
                    Request(peer.url + peer_path, body),
                )
                assert_same_predictions(*requests)
                rate, peer_rate = np.array(measure_requests(*requests, **options)) * len(records) / 1000
                print_comparison(work, "k rows/s", rate, "Tuned FastAPI", peer_rate)


def measure_two_workers(store_directory):
    start_two_workers = partial(start_server, store_directory=store_directory, workers=2, cores=BOTH_CORES)
    with start_two_workers("ours") as server, start_two_workers("fastapi") as peer:
        requests = [Request(f"{url}/predict", SINGLE_ROW) for url in (server.url, peer.url)]
        assert_same_predictions(*requests)
        rate, peer_rate = measure_requests(*requests, connections=64, cores=BOTH_CORES)
    print_comparison("One row, two workers, sharing two cores with the load", "req/s", rate, "Tuned FastAPI", peer_rate)


def measure_client(store_directory):
    frame = generate_flowers(100_000)
    row = frame.iloc[0].to_dict()
    with (
        start_server("ours", store_directory) as server,
        start_server("fastapi", store_directory) as peer,
        Client(server.url) as client,
        httpx.Client(timeout=60) as http,
    ):

        def predict_frame_on_peer():
            response = http.post(f"{peer.url}/batch", json=frame.to_dict("records"))
            return [prediction["label"] for prediction in response.json()["predictions"]]

        workloads = {
            "1,000 single rows": (
                lambda: [client.predict(row).label for _ in range(1000)],
                lambda: [http.post(f"{peer.url}/predict", json=row).json()["label"] for _ in range(1000)],
            ),
            "a frame of 100,000 rows": (
                lambda: [prediction.label for prediction in client.predict(frame)],
                predict_frame_on_peer,
            ),
        }
        for work, (run_ours, run_peer) in workloads.items():
            assert run_ours() == run_peer()
            seconds, peer_seconds = measure_interleaved(
                partial(measure_seconds, run_ours), partial(measure_seconds, run_peer)
            )
            print_comparison(f"The Python client, {work}", "s", seconds, "httpx and tuned FastAPI", peer_seconds)


def measure_startup(store_directory):
    """Each server loads iris alone."""
    memory_mib, iris_directory = {}, store_directory / "iris-only"
    shutil.copytree(store_directory / "models/iris", iris_directory / "models/iris", dirs_exist_ok=True)

    def measure_server(name):
        with start_server(name, iris_directory) as server:
            fetch_outputs(Request(f"{server.url}/predict", SINGLE_ROW))
            memory_mib[name] = server.process.memory_info().rss / 2**20
            return server.startup_seconds

    seconds, peer_seconds = measure_interleaved(
        partial(measure_server, "ours"), partial(measure_server, "fastapi"), rounds=7
    )
    print_comparison("Start, with a trained store", "s", seconds, "Tuned FastAPI", peer_seconds)
    print_comparison("A worker's resident memory", "MiB", memory_mib["ours"], "Tuned FastAPI", memory_mib["fastapi"])
