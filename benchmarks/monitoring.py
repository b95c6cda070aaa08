"""What drift histograms and rollouts cost a server, and the time of `drift` and `evaluate`."""

import json
import shutil
import subprocess
from contextlib import ExitStack
from functools import partial

from benchmarks.data import DIGITS, SINGLE_ROW, encode_json, fit_model, generate_flowers, generate_orders
from benchmarks.load import measure_p99
from benchmarks.processes import BOTH_CORES, TOKEN, run_cli, start_server
from benchmarks.serving import INFER_PATH, create_tensor, measure_requests
from benchmarks.timing import Request, measure_interleaved, measure_seconds, print_comparison
from iris_service.client import Client
from iris_service.storage.registry import open_registry
from iris_service.training.publish import publish_version

_TRAINING_ROWS = 20_000
_HTTP_ROWS = 300_000  # A million would pass the default limit on a body.


def add_orders_model(store_directory):
    registry = open_registry(store_directory)
    if "orders" not in registry.list_models():
        version = fit_model(generate_orders(_TRAINING_ROWS), "orders", target="returned")
        publish_version(registry, "orders", version, "auto")


def measure_histograms(store_directory):
    add_orders_model(store_directory)
    order = json.loads(generate_orders(1).to_json(orient="records", date_format="iso"))[0]
    workloads = [
        ("One iris row", "/predict", SINGLE_ROW),
        ("One mixed row of 19 features", "/models/orders/predict", encode_json(order)),
        ("One row of 64 features", "/models/digits/predict", encode_json(DIGITS.iloc[0].to_dict())),
        ("1,000 rows as V2 JSON", INFER_PATH, encode_json({"inputs": [create_tensor(generate_flowers(1000))]})),
    ]
    with (
        start_server("ours", store_directory) as server,
        start_server("ours", store_directory, flags=["--no-drift"]) as baseline,
    ):
        for work, path, body in workloads:
            rate, base_rate = measure_requests(Request(server.url + path, body), Request(baseline.url + path, body))
            print_comparison(f"{work}, with drift histograms", "req/s", rate, "Ourselves, `--no-drift`", base_rate)


def measure_rollouts(store_directory):
    """Each server has its own copy of the store, and both cores, so that a shadow has the load generator's to share."""
    with ExitStack() as stack:
        servers = []
        for name, flags in ("plain", []), ("shadow", ["--shadow"]), ("canary", ["--share", 0.5]):
            directory = store_directory / name
            shutil.copytree(store_directory / "models/iris", directory / "models/iris")
            run_cli(directory, "train", "--promote", "never")
            run_cli(directory, "rollout", *([2, *flags] if flags else []))
            servers.append(stack.enter_context(start_server("ours", directory, cores=BOTH_CORES)))
        requests = [Request(f"{server.url}/predict", SINGLE_ROW) for server in servers]
        shadow_client = stack.enter_context(Client(servers[1].url, token=TOKEN))
        p99s = measure_interleaved(*(partial(measure_p99, server.port) for server in servers), rounds=11)
        paced_status = shadow_client.rollout()
        results = [
            ("One-row p99 at 500 req/s", "ms", p99s),
            (
                "One row, 1 connection, median",
                "ms",
                measure_requests(*requests, metric="median_latency_ms", connections=1),
            ),
            ("One row, 32 connections", "req/s", measure_requests(*requests)),
        ]
        status = shadow_client.rollout()
    for index, title in (1, "a shadow"), (2, "a canary of half"):
        for work, unit, values in results:
            print_comparison(f"{work}, with {title}", unit, values[index], "Ourselves, without", values[0])
    for load, counts in ("at 500 req/s", paced_status), ("over the whole run", status):
        print(f"The shadow dropped {counts.dropped:,} of {counts.requests['1']:,} requests {load}.")


def measure_checks(store_directory):
    add_orders_model(store_directory)
    frame, path = generate_orders(10**6), store_directory / "orders.csv"

    def run_command(name, *flags):
        return measure_seconds(run_cli, store_directory, name, path, "--model", "orders", *flags)

    def send_request(server, name):
        headers = ["-H", f"Authorization: Bearer {TOKEN}", "-H", "Accept: text/csv"]
        command = ["curl", "-fsS", *headers, "--data-binary", f"@{path}", f"{server.url}/models/orders/{name}"]
        return measure_seconds(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)

    def print_results(interface, row_count, measurements):
        frame[:row_count].to_csv(path, index=False)
        predict_seconds, *all_seconds = measure_interleaved(*measurements, rounds=3)
        for name, seconds in zip(["drift", "evaluate"], all_seconds, strict=True):
            work = f"`{name}`, {row_count:,} mixed rows, by {interface}"
            print_comparison(work, "s", seconds, "Our `predict`", predict_seconds)

    for row_count in 1000, 10**6:
        commands = ["predict", "--out", store_directory / "scored.csv"], ["drift"], ["evaluate"]
        print_results("command", row_count, [partial(run_command, *command) for command in commands])
    with start_server("ours", store_directory, cores=BOTH_CORES) as server:
        for row_count in 1000, _HTTP_ROWS:
            names = "predict", "drift", "evaluate"
            print_results("HTTP", row_count, [partial(send_request, server, name) for name in names])
