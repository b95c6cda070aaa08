"""A store that a release wrote opens whole, and gives that release's responses. `record.py` writes the fixtures."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.compatibility.record import extract_openapi_identifiers, extract_report_numbers
from tests.support.data import FLOWER, FLOWERS, to_csv
from tests.support.processes import ServerProcess, run_cli

FIXTURE = Path(__file__).with_name("format-1")  # Written by 31ed312.
EXCHANGES = [json.loads(line) for line in (FIXTURE / "responses.jsonl").read_text().splitlines()]


def assert_contains(actual, expected, path="response"):
    """A later release may add keys, and another processor may round differently."""
    if isinstance(expected, dict):
        assert actual.keys() >= expected.keys(), path
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == (pytest.approx(expected, rel=1e-9) if isinstance(expected, float) else expected), path


def read_archives(store_directory):
    return {path.relative_to(store_directory): path.read_bytes() for path in store_directory.rglob("*.npz")}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ServerProcess(shutil.copytree(FIXTURE / "store", tmp_path_factory.mktemp("released") / "store")) as started:
        yield started


@pytest.fixture
def store_directory(tmp_path):
    return shutil.copytree(FIXTURE / "store", tmp_path / "store")


@pytest.mark.parametrize("exchange", EXCHANGES, ids=lambda exchange: exchange["request"]["url"])
def test_responses_match_the_release(server, exchange):
    assert_contains(server.admin.request(**exchange["request"]).raise_for_status().json(), exchange["response"])


def test_drift_and_evaluation_work_on_a_released_version(server):
    wider = FLOWERS.assign(sepal_width=FLOWERS.sepal_width + 1)
    reports = [server.admin.post("/models/iris/drift", content=to_csv(frame)).json() for frame in (FLOWERS, wider)]
    assert [[name for name, entry in report["features"].items() if entry["drifted"]] for report in reports] == [
        [],
        ["sepal_width"],
    ]
    swapped = FLOWERS.assign(species=FLOWERS.species[::-1].to_numpy())
    results = [server.admin.post("/models/iris/evaluate", content=to_csv(frame)).json() for frame in (FLOWERS, swapped)]
    assert [(result["degraded"], result["seen_rows"]) for result in results] == [(False, None), (True, None)]


@pytest.mark.parametrize(("model", "action"), [("parcels", "predict"), ("petals", "cluster")])
def test_scored_csv_matches_the_release(server, model, action):
    scored = run_cli(
        server.store_directory, action, FIXTURE / f"{model}.csv", "--model", model, "--invalid", "skip"
    ).stdout
    expected = pd.read_csv(FIXTURE / f"{model}-scored.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(scored)), expected, rtol=1e-9, atol=0)


def test_reports_keep_every_figure(server):
    for url, numbers in json.loads((FIXTURE / "reports.json").read_text()).items():
        assert set(numbers.split()) - set(extract_report_numbers(server.admin.get(url).text)) == set(), url


def test_openapi_identifiers_are_stable(server):
    expected = json.loads((FIXTURE / "openapi.json").read_text())
    actual = extract_openapi_identifiers(server.http.get("/openapi.json").json())
    assert actual["operations"].items() >= expected["operations"].items()
    for name, properties in expected["schemas"].items():
        assert set(actual["schemas"][name]) >= set(properties), name


def test_rollback_follows_the_stored_history(store_directory):
    with ServerProcess(store_directory) as server:
        for expected_version in 2, 1:
            assert server.admin.post("/models/iris/rollback").json()["live"] == expected_version
            assert server.http.post("/predict", json=FLOWER).json()["version"] == expected_version
        assert server.admin.post("/models/iris/rollback").status_code == 409
        assert server.admin.post("/models/iris/promote", json={"version": 3}).json()["live"] == 3


def test_retraining_compares_with_stored_versions_and_rewrites_none(store_directory):
    with ServerProcess(store_directory) as server:
        for model, query, content, expected_version in [
            ("iris", "", b"", 6),  # Version 5 was deleted.
            ("parcels", "seed=1", (FIXTURE / "parcels.csv").read_bytes(), 2),
            ("petals", "k=3", (FIXTURE / "petals.csv").read_bytes(), 2),
        ]:
            result = server.admin.post(f"/models/{model}/train?{query}", content=content).json()["result"]
            assert (result["version"], result["reason_code"]) == (expected_version, "passed")
        assert server.admin.post("/models/iris/rollback").json()["live"] == 4
    assert read_archives(store_directory).items() >= read_archives(FIXTURE / "store").items()


def test_released_archive_can_be_imported(tmp_path):
    run_cli(tmp_path, "import", FIXTURE / "store/models/parcels/1.npz", "--model", "parcels")
    scored = run_cli(tmp_path, "predict", FIXTURE / "parcels.csv", "--model", "parcels", "--invalid", "skip").stdout
    expected = pd.read_csv(FIXTURE / "parcels-scored.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(scored)), expected, rtol=1e-9, atol=0)


def test_released_version_holds_back_swapped_labels(store_directory):
    swapped = FLOWERS.replace({"versicolor": "virginica", "virginica": "versicolor"})
    result = json.loads(run_cli(store_directory, "train", "-", "--json", stdin=to_csv(swapped), status=3).stdout)
    assert (result["reason_code"], result["comparison"]["new_rows"]) == ("less_accurate", None)
    assert result["comparison"]["live_rows"]["candidate"] > 1 > result["comparison"]["live_rows"]["live"]
