"""The default recipe beside gradient boosting, on a directory of tables. All run as whole processes, in turn.

The directory has `NAME.csv` for each row of `index.tsv`, whose columns are `table`, `task`, `target` and `folds`.
"""

import json
import resource
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.data import encode_json, generate_orders
from benchmarks.processes import COMMAND, PEER_DIRECTORY, install_peer, measure_process, start_server
from benchmarks.serving import fetch_outputs, measure_requests
from benchmarks.timing import Request, print_comparison

BOOSTING_TITLES = {"catboost": "CatBoost", "lightgbm": "LightGBM"}
_FOLD_COUNT = 5
_LOG_LOSS_OFFSET = 0.01  # Keeps a nearly separable table from dominating the mean ratio.


class TableEntry(NamedTuple):
    table: str
    task: str
    target: str
    folds: int


class FoldResult(NamedTuple):
    loss: float
    peer_loss: float
    cpu_seconds: float
    peer_cpu_seconds: float
    unusual_rate: float


def load_tables(suite_directory, names=None):
    """Yield each table's `TableEntry`, and its cells as text."""
    index = pd.read_csv(suite_directory / "index.tsv", sep="\t")
    for entry in map(TableEntry._make, index[list(TableEntry._fields)].itertuples(index=False)):
        if names is None or entry.table in names:
            yield entry, pd.read_csv(suite_directory / f"{entry.table}.csv", dtype=str, keep_default_na=False)


def compare_training(directory, task, target, peers=("catboost",)):
    """Train ours and each peer on `train.csv` in `directory`, and return their `ProcessUsage`s."""
    task_flags = ["--task", task] if task == "regression" else []
    store_flags = ["--store", directory / "store", "--model", "table"]
    train_path = directory / "train.csv"
    ours = measure_process(COMMAND, "train", train_path, "--target", target, "--json", *task_flags, *store_flags)
    ignored_names = [ignored["column"] for ignored in json.loads(ours.output)["data"]["ignored"]]
    return ours, *(
        _run_peer(peer, "train_model", train_path, target, task, directory / f"{peer}.model", *ignored_names)
        for peer in peers
    )


def compare_scoring(directory, task, peers=("catboost",)):
    """Score `test.csv` with each, into `ours.csv` and `PEER.csv`."""
    store_flags = ["--store", directory / "store", "--model", "table"]
    test_path = directory / "test.csv"
    ours = measure_process(
        COMMAND, "predict", test_path, "--missing", "impute", "--out", directory / "ours.csv", *store_flags
    )
    return ours, *(
        _run_peer(peer, "score_table", test_path, task, directory / f"{peer}.model", directory / f"{peer}.csv")
        for peer in peers
    )


def compute_loss(path, task, target):
    """RMSE or log loss, of a scored file that still has its target."""
    frame = pd.read_csv(path, dtype={target: str}, low_memory=False)
    if task == "regression":
        return np.sqrt(np.mean((frame.predicted_value - frame[target].astype(float)) ** 2))
    probabilities = np.concatenate([rows[f"probability_{label}"] for label, rows in frame.groupby(target)])
    return -np.log(probabilities.clip(1e-15)).mean()


def measure_suite(suite_directory):
    print(
        "\n| Table | Rows | Loss | CatBoost | Ratio | CPU s | CatBoost | Unusual |\n|---|---|---|---|---|---|---|---|"
    )
    ratios, results = [], []
    for entry, frame in load_tables(suite_directory):
        folds = [_evaluate_fold(frame, entry.task, entry.target, fold) for fold in range(entry.folds)]
        result = FoldResult(*np.mean(folds, axis=0))
        offset = _LOG_LOSS_OFFSET * (entry.task == "classification")
        ratios.append((result.loss + offset) / (result.peer_loss + offset))
        results.append(result)
        losses = " | ".join(f"{loss:,.0f}" if loss >= 100 else f"{loss:.3f}" for loss in result[:2])
        times = f"{result.cpu_seconds:.1f} | {result.peer_cpu_seconds:.1f}"
        print(
            f"| {entry.table} | {len(frame):,} | {losses} | {ratios[-1]:.2f} | {times} | {result.unusual_rate:.1%} |",
            flush=True,
        )
    total = FoldResult(*np.sum(results, axis=0))
    times = f"{total.cpu_seconds:.0f} | {total.peer_cpu_seconds:.0f}"
    print(f"| Geometric mean, and total | | | | {statistics.geometric_mean(ratios):.3f} | {times} | |")


def _compare_on_orders(store_directory, training_rows, peers):
    """Train on that many rows, print the comparison, and return the directory and the first scoring's usages."""
    directory = store_directory / f"orders-{training_rows}"
    directory.mkdir()
    generate_orders(training_rows).to_csv(directory / "train.csv", index=False)
    generate_orders(1_000_001).to_csv(directory / "test.csv", index=False)
    ours, *peer_usages = compare_training(directory, "classification", "returned", peers)
    scoring_usages = compare_scoring(directory, "classification", peers)
    loss = compute_loss(directory / "ours.csv", "classification", "returned")
    for name, peer in zip(peers, peer_usages, strict=True):
        title, peer_loss = BOOSTING_TITLES[name], compute_loss(directory / f"{name}.csv", "classification", "returned")
        work = f"`train`, {training_rows:,} mixed rows (test loss {loss:.4f})"
        print_comparison(work, "s", ours.seconds, f"{title} ({peer_loss:.4f})", peer.seconds)
        print_comparison("The same, CPU time", "s", ours.cpu_seconds, title, peer.cpu_seconds)
        # A child's peak starts at this process's, so a lower one cannot be measured.
        if min(ours.peak_mib, peer.peak_mib) > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:
            print_comparison("The same, peak memory", "MiB", ours.peak_mib, title, peer.peak_mib)
    return directory, scoring_usages


def measure_million_rows(store_directory):
    _compare_on_orders(store_directory, 1_000_000, ["catboost"])


def measure_mixed_csv(store_directory):
    directory, usages = _compare_on_orders(store_directory, 100_000, BOOSTING_TITLES)
    rounds = [usages, *(compare_scoring(directory, "classification", BOOSTING_TITLES) for _ in range(2))]
    seconds, *peer_seconds = np.median([[usage.seconds for usage in usages] for usages in rounds], axis=0)
    for title, value in zip(BOOSTING_TITLES.values(), peer_seconds, strict=True):
        print_comparison("A CSV of a million mixed rows, by command", "s", seconds, f"pandas and {title}", value)


def measure_telco_row(suite_directory):
    """Each server must repeat what its own model gives for the row in a file."""
    [(entry, frame)] = load_tables(suite_directory, ["telco_churn"])
    with tempfile.TemporaryDirectory() as directory_name, ExitStack() as stack:
        directory = Path(directory_name)
        frame.to_csv(directory / "train.csv", index=False)
        frame[:100].to_csv(directory / "test.csv", index=False)
        compare_training(directory, entry.task, entry.target, BOOSTING_TITLES)
        compare_scoring(directory, entry.task, BOOSTING_TITLES)
        body = encode_json(pd.read_csv(directory / "test.csv").drop(columns=entry.target).to_dict("records")[0])
        server = stack.enter_context(start_server("ours", directory / "store", "table"))
        requests = {"ours": Request(f"{server.url}/models/table/predict", body)}
        for peer in BOOSTING_TITLES:
            server = stack.enter_context(start_server(peer, directory.parent, directory.name))
            requests[peer] = Request(f"{server.url}/predict", body)
        for name, request in requests.items():
            expected = pd.read_csv(directory / f"{name}.csv").filter(like="probability_").iloc[0]
            np.testing.assert_allclose(fetch_outputs(request)["probabilities"], expected, rtol=0, atol=1e-12)
        for work, unit, options in [
            ("32 connections", "req/s", {}),
            ("1 connection, median", "ms", {"metric": "median_latency_ms", "connections": 1}),
        ]:
            ours, *peers = measure_requests(*requests.values(), **options)
            for title, value in zip(BOOSTING_TITLES.values(), peers, strict=True):
                print_comparison(f"One `telco_churn` row, {work}", unit, ours, f"Tuned FastAPI with {title}", value)


def _evaluate_fold(frame, task, target, fold):
    is_test = np.arange(len(frame)) % _FOLD_COUNT == fold
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        frame[~is_test].to_csv(directory / "train.csv", index=False)
        frame[is_test].to_csv(directory / "test.csv", index=False)
        ours, peer = compare_training(directory, task, target)
        compare_scoring(directory, task)
        losses = (compute_loss(directory / name, task, target) for name in ("ours.csv", "catboost.csv"))
        unusual_rate = pd.read_csv(directory / "ours.csv", usecols=["unusual"]).unusual.mean()
        return FoldResult(*losses, ours.cpu_seconds, peer.cpu_seconds, unusual_rate)


def _run_peer(peer, *arguments):
    return measure_process(install_peer(peer), PEER_DIRECTORY / f"with_{peer}.py", *arguments)
