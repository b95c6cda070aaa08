import io
import json
import os
import pty
import re
import signal
import subprocess
import sys

import pandas as pd
import pytest

from tests.support.data import FLOWERS, ROOT, to_csv
from tests.support.mixed import CHURN_TABLE
from tests.support.processes import COMMAND, create_environment, run_cli
from tests.tables.variants import CLEAN, VARIANTS


def test_script_prints_the_classic_summary(tmp_path):
    (tmp_path / "models.py").write_text("raise SystemExit('shadowed')")
    command = [sys.executable, ROOT / "training/train.py", "--recipe", "classic", "--store", "store"]
    process = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True, env=create_environment()
    )
    for figure in "0.471654", "0.076275", "0.9750", "0.9667", "Actual \\ predicted", "0.9851", "0.024951", "152.347952":
        assert figure in process.stdout
    assert "network" in process.stderr


def test_held_version_has_status_3_and_can_be_promoted(registry):
    result = json.loads(run_cli(registry.root, "train", "-", "--json", stdin=to_csv(FLOWERS[:100]), status=3).stdout)
    assert (result["version"], result["promoted"], result["data"]["rows"]) == (2, False, 100)
    assert json.loads(run_cli(registry.root, "promote", 2, "--json").stdout)["live"] == 2
    assert b"2 (live)" in run_cli(registry.root, "versions").stdout
    assert b"Version 1" in run_cli(registry.root, "rollback", "--from", 2).stdout
    assert b"classes" in run_cli(registry.root, "inspect", 2).stdout
    run_cli(registry.root, "delete", 2)
    assert json.loads(run_cli(registry.root, "models", "--json").stdout)[0]["versions"] == [1]


def test_export_and_import_between_stores(registry, tmp_path):
    run_cli(registry.root, "train", "--k", "4,2", "--out", tmp_path / "m.npz")
    assert run_cli(registry.root, "export", "--out", "-").stdout == (tmp_path / "m.npz").read_bytes()
    run_cli(tmp_path / "other", "import", tmp_path / "m.npz")
    original, imported = (
        pd.read_csv(io.BytesIO(run_cli(root, "cluster", stdin=CLEAN).stdout))
        for root in (registry.root, tmp_path / "other")
    )
    assert original.cluster.max() == 3
    assert original.distance.equals(imported.distance)


@pytest.mark.parametrize(
    ("arguments", "status", "expected_text"),
    [
        (["train", "--epochs", 3], 2, "recipe uses epochs"),
        (["train", "--hidden", "many"], 2, "hidden"),
        (["train", "--model", "../x"], 2, "name"),
        (["serve", "--port", 99999], 2, "port"),
        (["delete"], 2, "--all"),
        (["train", "nothing.csv"], 1, "nothing.csv: No such file"),
        (["predict", "--model", "rose"], 1, "no model named rose"),
        (["import", ROOT / "README.md"], 1, "not an .npz"),
        (["rollback"], 1, "no earlier"),
    ],
)
def test_failure_statuses_and_messages(registry, arguments, status, expected_text):
    process = run_cli(registry.root, *arguments, status=status, stdin=b"")
    assert expected_text in process.stderr.decode()
    assert not process.stdout


@pytest.mark.parametrize(
    ("arguments", "expected_status", "expected_code"),
    [
        (["predict"], 1, "invalid_input"),  # It fails after the first block has been scored.
        (["predict", "--model", "rose"], 1, "not_found"),
        (["train", "nothing-\udcff.csv"], 1, "not_found"),
        (["rollback"], 1, "conflict"),
        (["train", "--hidden", "many"], 2, "invalid_input"),
        (["promote", "two"], 2, "invalid_input"),
        (["models", "--unknown"], 2, "invalid_input"),
    ],
)
def test_failing_json_command_prints_one_json_error(registry, arguments, expected_status, expected_code):
    table = CLEAN + CLEAN.partition(b"\n")[2] * 1000 + b"1,2,x,4,setosa\n"
    error = json.loads(run_cli(registry.root, *arguments, "--json", status=expected_status, stdin=table).stdout)
    assert (error.keys(), error["code"]) == ({"error", "code", "details"}, expected_code)


@pytest.mark.parametrize("arguments", [["train"], ["import", "-"], ["serve"]])
def test_invalid_environment_variable_is_named(registry, arguments):
    process = run_cli(registry.root, *arguments, status=2, stdin=b"", variables={"IRIS_MAX_FEATURES": "abc"})
    assert process.stderr.startswith(b"Error: The setting 'max_features' (IRIS_MAX_FEATURES) should be a valid integer")


def test_skipped_rows_are_counted_and_skipping_all_fails(registry):
    header, valid_row, invalid_row = CLEAN.partition(b"\n")[0] + b"\n", b"5,3,1,1,a\n", b"51,35,14,2,a\n"
    process = run_cli(registry.root, "predict", "--invalid", "skip", stdin=header + valid_row + invalid_row * 2)
    assert process.stderr.startswith(b"Skipped 2 of 3 rows. Row 2: sepal_length")
    process = run_cli(registry.root, "cluster", "--invalid", "skip", stdin=header + invalid_row * 2, status=1)
    assert process.stderr.startswith(b"Error: No row is valid (2 skipped)")
    assert pd.read_csv(io.BytesIO(process.stdout)).error.count() == 2
    process = run_cli(registry.root, "predict", "--invalid", "skip", "--json", stdin=header + invalid_row * 2, status=1)
    assert json.loads(process.stdout)["code"] == "invalid_input"


@pytest.mark.parametrize(
    "name", ["semicolons and decimal commas", "UTF-16", "R's write.table", "JSON Lines", "a workbook"]
)
def test_command_and_the_server_agree(server, name):
    assert (
        run_cli(server.store_directory, "predict", "-", stdin=VARIANTS[name]).stdout
        == server.http.post("/predict", content=VARIANTS[name], headers={"accept": "text/csv"}).content
    )


def test_failure_leaves_the_output_file_unchanged(registry, tmp_path):
    path = tmp_path / "flowers.csv"
    path.write_bytes(content := CLEAN + CLEAN.partition(b"\n")[2] * 1000 + b"1,2,x,4,setosa\n")
    assert b"Row 150151: petal_length" in run_cli(registry.root, "predict", path, "--out", path, status=1).stderr
    assert path.read_bytes() == content
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["flowers.csv", "store"]
    run_cli(registry.root, "predict", path, "--out", path, "--invalid", "skip")
    assert pd.read_csv(path, low_memory=False).error.count() == 1


def test_control_characters_in_labels_are_escaped(tmp_path):
    table = to_csv(FLOWERS.replace({"setosa": "\x1b[2J[bold]:smile:é"}))
    assert rb"\x1b[2J[bold]:smile:" in run_cli(tmp_path, "train", "-", "--model", "a", stdin=table).stdout


def test_terminal_gets_a_progress_bar(registry):
    primary_fd, secondary_fd = pty.openpty()
    variables = create_environment(IRIS_STORE=registry.root, TERM="xterm")
    subprocess.run(
        [COMMAND, "predict"], input=CLEAN, stdout=subprocess.DEVNULL, stderr=secondary_fd, env=variables, check=True
    )
    output = os.read(primary_fd, 9999)
    os.close(primary_fd)
    os.close(secondary_fd)
    assert b"150 rows" in output


def test_sigint_exits_with_130_and_saves_nothing(registry):
    command = [COMMAND, "train", "--store", registry.root, "--recipe", "classic", "--epochs", "10000000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        assert any(b"network" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, b"")
    assert registry.list_versions("iris") == [1]


def test_summary_leads_with_the_target_the_baseline_the_warnings_and_the_top_features(tmp_path):
    table = CHURN_TABLE.assign(refund=(CHURN_TABLE.churn == "Yes") * CHURN_TABLE.spend)
    summary = run_cli(tmp_path, "train", "-", "--model", "churn", stdin=to_csv(table)).stdout.decode()
    texts = ["classification on churn", "Baseline", "Warning: 'refund'", "Top features", "Threshold for", "600 rows"]
    assert sorted(texts, key=summary.index) == texts
    assert not re.search("Neuron|Epoch|K-means", summary)
