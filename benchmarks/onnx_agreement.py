"""onnxruntime beside `predict`, on every row of each table. `scripts/check-onnx [DIRECTORY]` runs it.

The difference is absolute for a probability, and in standard deviations of the target for a value.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.data import generate_orders
from benchmarks.processes import COMMAND, PEER_DIRECTORY, install_peer, measure_process
from benchmarks.suite import TableEntry, load_tables

TOLERANCE = 1e-4
_RECIPE_FLAGS = {
    "auto": [],
    "tuned": ["--hidden", 8],  # A given width skips most of the search, which does not affect the export.
    "classic": ["--epochs", 500, "--neuron-steps", 10],
}


def generate_tables():
    """They add what public tables rarely have: datetimes with a time of day, some before 1970 and some missing."""
    frame = generate_orders(900)
    rng = np.random.default_rng(0)
    shipped = pd.Series(pd.to_datetime(rng.integers(-(10**9), 2 * 10**9, len(frame)), unit="s"))
    frame["shipped"] = shipped.mask(rng.random(len(frame)) < 0.1)
    yield TableEntry("generated orders", "classification", "returned", 1), frame
    yield TableEntry("generated amounts", "regression", "measure_0", 1), frame


def measure_difference(runtime_python, entry, frame, recipe):
    """Return the largest difference, and the version of onnxruntime."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        table_path, model_path = directory / "table.csv", directory / "model.onnx"
        expected_path, actual_path = directory / "expected.csv", directory / "actual.npy"
        frame.to_csv(table_path, index=False)
        for arguments in [
            ["train", table_path, "--target", entry.target, "--task", entry.task, "--recipe", recipe],
            ["export", "--format", "onnx", "--out", model_path],
            ["predict", table_path, "--missing", "impute", "--out", expected_path],
        ]:
            recipe_flags = _RECIPE_FLAGS[recipe] if arguments[0] == "train" else []
            measure_process(COMMAND, *arguments, *recipe_flags, "--store", directory / "store", "--model", "table")
        runner_path = PEER_DIRECTORY / "with_onnxruntime.py"
        runtime_version = measure_process(runtime_python, runner_path, model_path, table_path, actual_path).output
        scored, actual = pd.read_csv(expected_path, low_memory=False), np.load(actual_path)
    if entry.task == "regression":
        expected, scale = scored.predicted_value.to_numpy(), frame[entry.target].astype(float).std()
    else:
        expected, scale = scored.filter(regex="^probability_").to_numpy(), 1
    assert actual.shape == expected.shape, (actual.shape, expected.shape)
    return np.abs(actual - expected).max() / scale, runtime_version.decode().strip()


def check_agreement(suite_directory=None):
    runtime_python = os.environ.get("ONNXRUNTIME_PYTHON") or install_peer("onnxruntime")
    tables = [*generate_tables(), *(load_tables(Path(suite_directory)) if suite_directory else [])]
    print(f"| Table | Rows | {' | '.join(_RECIPE_FLAGS)} |\n|---|---|{'---|' * len(_RECIPE_FLAGS)}")
    differences = []
    for entry, frame in tables:
        cells = dict.fromkeys(_RECIPE_FLAGS, "")
        for recipe in _RECIPE_FLAGS if entry.task == "classification" else ["auto"]:
            difference, runtime_version = measure_difference(runtime_python, entry, frame, recipe)
            differences.append(difference)
            cells[recipe] = f"{difference:.1e}"
        print(f"| {entry.table} | {len(frame):,} | {' | '.join(cells.values())} |", flush=True)
    largest = np.max(differences)  # Unlike `max`, it propagates NaN.
    print(f"\nThe largest difference is {largest:.1e}, in {len(differences)} models, on onnxruntime {runtime_version}.")
    if not largest <= TOLERANCE:
        sys.exit(f"That exceeds the tolerance of {TOLERANCE:.0e}.")


if __name__ == "__main__":
    if len(sys.argv) > 2 or not all(Path(name, "index.tsv").is_file() for name in sys.argv[1:]):
        sys.exit("Usage: scripts/check-onnx [DIRECTORY], where DIRECTORY has index.tsv and a CSV file for each table.")
    check_agreement(*sys.argv[1:])
