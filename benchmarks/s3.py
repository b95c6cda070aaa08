"""A store in MinIO on loopback, beside one in a directory."""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import httpx

from benchmarks.data import SINGLE_ROW
from benchmarks.processes import ENVIRONMENT, TOKEN, run_cli, start_server
from benchmarks.serving import measure_requests
from benchmarks.timing import Request, measure_interleaved, measure_seconds, print_comparison
from iris_service.client import Client
from tests.support.assertions import wait_until
from tests.support.s3 import MINIO, S3Server

_PEER = "Ourselves, in a directory"


def measure_s3(store_directory):
    if not MINIO:
        raise SystemExit("This benchmark needs minio.")
    with (
        tempfile.TemporaryDirectory() as directory,
        S3Server(Path(directory)) as s3_server,
        patch.dict(ENVIRONMENT, s3_server.variables | {"IRIS_TOKEN": TOKEN}),
    ):
        locations = s3_server.create_location(), Path(directory, "store")
        for location in locations:
            run_cli(store_directory, "copy", location)
        with (
            start_server("ours", locations[0]) as remote,
            start_server("ours", locations[1]) as local,
            Client(remote.url, token=TOKEN) as remote_client,
            Client(local.url, token=TOKEN) as local_client,
        ):
            rates = measure_requests(*(Request(f"{server.url}/predict", SINGLE_ROW) for server in (remote, local)))
            print_comparison("One row, 32 connections, with the store in S3", "req/s", rates[0], _PEER, rates[1])
            clients = remote_client, local_client
            for work, calls in [
                ("`/train` on iris", [client.train for client in clients]),
                ("`/promote`", [partial(client.promote, 1) for client in clients]),
                ("The `train` command", [partial(run_cli, location, "train") for location in locations]),
            ]:
                seconds = measure_interleaved(*(partial(measure_seconds, call) for call in calls))
                print_comparison(f"{work}, with the store in S3", "ms", 1000 * seconds[0], _PEER, 1000 * seconds[1])
            with start_server("ours", locations[0]) as replica:
                delays = _measure_promotion_delays(remote_client, replica)
    print(
        f"\nA promotion reached another replica in {statistics.median(delays):.2f} s, and {max(delays):.2f} s at worst."
    )


def _measure_promotion_delays(client, replica):
    delays = []
    with httpx.Client(base_url=replica.url) as http:
        for number in [1, 2] * 15:
            client.promote(number)
            start_time = time.perf_counter()
            wait_until(lambda number=number: http.post("/predict", content=SINGLE_ROW).json()["version"] == number)
            delays.append(time.perf_counter() - start_time)
    return delays
