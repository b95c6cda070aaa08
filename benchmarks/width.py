"""Each feature's time through the command, HTTP and the client, at three sizes."""

import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx
import pandas as pd

from benchmarks.processes import BOTH_CORES, TOKEN, run_cli, start_server
from benchmarks.timing import measure_seconds
from iris_service.client import Client

_TARGETS = {"adult": "income", "diamonds": "price"}
_ROW_COUNTS = 100, 10_000, 100_000
_EXPLAINED_ROW_COUNTS = 1, 20, 200


class Workload(NamedTuple):
    table: str
    action: str
    options: dict = frozendict()
    row_counts: tuple[int, ...] = _ROW_COUNTS


_WORKLOADS = [
    Workload("adult", "predict"),
    Workload("adult", "predict", {"coverage": 0.9, "threshold": 0.3, "missing": "impute"}),
    Workload("adult", "predict", {"explain": True}, _EXPLAINED_ROW_COUNTS),
    Workload("adult", "cluster"),
    Workload("adult", "evaluate"),
    Workload("adult", "drift"),
    Workload("diamonds", "predict"),
    Workload("diamonds", "predict", {"coverage": 0.9}),
    Workload("diamonds", "predict", {"explain": True}, _EXPLAINED_ROW_COUNTS),
    Workload("diamonds", "evaluate"),
    Workload("diamonds", "train", {"promote": "never"}, (100, 2000, 20_000)),
]


def measure_width(suite_directory):
    print("\n| Work | Rows | Command, s | HTTP, s | Client, s |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for table, target in _TARGETS.items():
            run_cli(directory, "train", suite_directory / f"{table}.csv", "--model", table, "--target", target)
        with start_server("ours", directory, "adult", cores=BOTH_CORES) as server:
            for workload in _WORKLOADS:
                source = pd.read_csv(suite_directory / f"{workload.table}.csv")
                frames = [
                    source.sample(count, replace=count > len(source), random_state=0) for count in workload.row_counts
                ]
                _measure_interfaces(server, directory, workload, frames[0])  # Starts the subprocesses.
                columns = zip(
                    *(_measure_interfaces(server, directory, workload, frame) for frame in frames), strict=True
                )
                times = " | ".join(" / ".join(f"{seconds:.2g}" for seconds in column) for column in columns)
                options = "".join(f", `{name}`" for name in workload.options if name != "promote")
                row_counts = " / ".join(f"{count:,}" for count in workload.row_counts)
                print(f"| {workload.table}: `{workload.action}`{options} | {row_counts} | {times} |", flush=True)


def _measure_interfaces(server, directory, workload, frame):
    """The command and HTTP get CSV, and the client gets the frame."""
    table, action, options, _ = workload
    path = directory / "rows.csv"
    frame.to_csv(path, index=False)
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
    headers = {"authorization": f"Bearer {TOKEN}", "accept": "text/csv"}
    with httpx.Client(headers=headers, timeout=600) as http, Client(server.url, model=table, token=TOKEN) as client:

        def post_file():
            url = f"{server.url}/models/{table}/{action}"
            http.post(url, params=dict(options), content=path.read_bytes()).raise_for_status()

        run_command = partial(run_cli, directory, action, path, "--model", table, *flags)
        return [
            measure_seconds(call)
            for call in (run_command, post_file, partial(getattr(client, action), frame, **options))
        ]
