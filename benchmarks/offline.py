"""Scoring files and training, compared with pandas and scikit-learn."""

import io
import json
import os
import subprocess
from functools import partial

import numpy as np
import polars as pl

from benchmarks.data import FLOWERS, generate_flowers, generate_labelled_rows, write_flowers
from benchmarks.processes import (
    BOTH_CORES,
    CORES,
    ENVIRONMENT,
    PEER_DIRECTORY,
    SERVER_CORE,
    create_curl_command,
    install_peer,
    run_cli,
    start_server,
)
from benchmarks.timing import measure_interleaved, measure_seconds, print_comparison
from iris_service.core.limits import ModelLimits
from iris_service.storage.registry import open_registry
from iris_service.tables.reader import read_table
from iris_service.training import classic
from iris_service.training.lloyd import KMeansSolver
from iris_service.training.partition import Partition
from iris_service.training.prepare import prepare_dataset
from iris_service.training.presets import IRIS
from iris_service.training.r_random import RRandomGenerator
from iris_service.training.settings import TrainingSettings

_KMEANS_ITERATIONS = 20


def run_peer(*arguments, cores=BOTH_CORES):
    """Run a function of peers/with_sklearn.py, and return its result."""
    command = [*cores, install_peer("sklearn"), PEER_DIRECTORY / "with_sklearn.py", *arguments]
    return json.loads(subprocess.check_output(list(map(str, command)), env=ENVIRONMENT))


def measure_peer_seconds(*arguments, **options):
    """The time that the peer reports, which excludes its imports."""
    return run_peer(*arguments, **options)["seconds"]


def measure_csv(store_directory):
    input_path = store_directory / "rows.csv"
    cli_path, http_path, peer_path = (store_directory / f"{name}.csv" for name in ("cli", "http", "peer"))
    archive_path = store_directory / "models/iris/1.npz"
    with start_server("ours", store_directory, cores=BOTH_CORES) as server:
        for row_count in 1_000_000, 500:
            write_flowers(row_count, input_path)
            cli_seconds, http_seconds, peer_seconds = measure_interleaved(
                partial(measure_seconds, run_cli, store_directory, "predict", input_path, "--out", cli_path),
                partial(
                    measure_seconds, subprocess.run, create_curl_command(server, input_path, http_path), check=True
                ),
                partial(measure_seconds, run_peer, "score_table", archive_path, input_path, peer_path),
            )
            for path in cli_path, http_path:
                np.testing.assert_allclose(
                    pl.read_csv(path)[:, 5:8], pl.read_csv(peer_path)[:, 5:8], rtol=0, atol=1e-12
                )
            work, peer = f"A CSV of {row_count:,} rows", "pandas and scikit-learn"
            print_comparison(f"{work}, by command", "s", cli_seconds, peer, peer_seconds)
            if row_count > 500:  # For a small file, this would compare a running server with the peer's imports.
                print_comparison(f"{work}, by HTTP", "s", http_seconds, peer, peer_seconds)


def measure_gradient_descent(store_directory):
    x, labels = FLOWERS[IRIS.feature_names].to_numpy().T, np.repeat([0, 1, 2], 50)
    train_indices = RRandomGenerator(123).sample_indices(150, 120)
    generator = RRandomGenerator(123)
    initial_weights = {
        "network.w1": generator.sample_normal(6, 4, 0.1),
        "network.w2": generator.sample_normal(3, 6, 0.1),
        "network.b1": np.zeros(6),
        "network.b2": np.zeros(3),
    }
    scaled = (x.T - x.mean(axis=1)) / x.std(axis=1, ddof=1)
    path = store_directory / "initial.npz"
    np.savez(path, x=scaled[train_indices], y=labels[train_indices], **initial_weights)

    settings = TrainingSettings(recipe="classic")
    table = read_table(io.BytesIO(IRIS.data_path.read_bytes()), settings)
    partition = Partition.create(prepare_dataset(table, IRIS, settings, ModelLimits()))
    fit_network = partial(classic.fit_network, x, partition, settings, lambda fraction: None)
    np.testing.assert_allclose(run_peer("fit_network", path)["loss"], fit_network().curve.values[-1], rtol=1e-9)
    seconds, peer_seconds = measure_interleaved(
        partial(measure_seconds, fit_network), partial(measure_peer_seconds, "fit_network", path), rounds=15
    )
    print_comparison("The classic network's 5,000 epochs", "s", seconds, "`MLPClassifier`", peer_seconds)


def fit_kmeans(rows, k):
    return KMeansSolver(rows.T).run_lloyd(rows[:k], _KMEANS_ITERATIONS + 1).distortions[-1]


def measure_kmeans(store_directory):
    path = store_directory / "rows.npy"
    for rows, k in (generate_flowers(10**6).to_numpy(), 3), (generate_labelled_rows(10**6).to_numpy()[:, :-1], 12):
        rows = np.ascontiguousarray(rows + np.random.default_rng(0).normal(0, 1e-4, rows.shape))  # Breaks ties.
        np.save(path, rows)
        peer_arguments = "fit_kmeans", path, k, _KMEANS_ITERATIONS
        np.testing.assert_allclose(run_peer(*peer_arguments)["loss"], fit_kmeans(rows, k), rtol=1e-9)
        for core_count, cores, title in (1, SERVER_CORE, "1 core"), (2, BOTH_CORES, "2 cores"):
            os.sched_setaffinity(0, CORES[:core_count])
            seconds, peer_seconds = measure_interleaved(
                partial(measure_seconds, fit_kmeans, rows, k),
                partial(measure_peer_seconds, *peer_arguments, cores=cores),
            )
            work = f"K-means, a million rows of {rows.shape[1]}, k = {k}, {title}"
            print_comparison(work, "s", seconds, "scikit-learn", peer_seconds)


def measure_training(store_directory):
    table_path, peer_path = store_directory / "labelled.csv", store_directory / "peer.pickle"
    seconds, peer_seconds = measure_interleaved(
        partial(measure_seconds, run_cli, store_directory, "train", "--promote", "never"),
        partial(measure_seconds, run_peer, "train_models", IRIS.data_path, 6, 5, peer_path),
    )
    print_comparison("Default `train`, the whole process", "s", seconds, "A scikit-learn script", peer_seconds)

    generate_labelled_rows(100_000).to_csv(table_path, index=False)
    seconds = measure_seconds(run_cli, store_directory, "train", table_path, "--model", "large", "--recipe", "tuned")
    metrics = open_registry(store_directory).load_version("large").metadata.metrics.network
    result = {}
    peer_seconds = measure_seconds(
        lambda: result.update(run_peer("train_models", table_path, metrics.hidden, 1, peer_path))
    )
    work = f"Tuned training on 100,000 rows (test loss {metrics.test_loss:.3f})"
    print_comparison(work, "s", seconds, f"scikit-learn's search ({result['loss']:.3f})", peer_seconds)
