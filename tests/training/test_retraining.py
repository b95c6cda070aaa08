"""What a retrain inherits from the live version, and what exports and imports hold."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest

from iris_service.core.limits import ModelLimits
from iris_service.training.pipeline import train_version
from iris_service.training.publish import import_archive, publish_version
from iris_service.training.report.html import render_report
from iris_service.training.settings import TrainingSettings
from tests.support.data import FEATURES, FLOWERS, ROOT, LocalRegistry, fit_model, to_csv
from tests.support.mixed import CHURN_TABLE, MIXED_TYPES, REVENUE_TABLE, create_customers, select_columns

FORMAT_1 = ROOT / "tests/compatibility/format-1"
NEW_CUSTOMERS = create_customers(seed=2)


@pytest.fixture
def registry(tmp_path, churn_version, revenue_version):
    registry = LocalRegistry(tmp_path / "store")
    publish_version(registry, "churn", churn_version, "auto")
    publish_version(registry, "revenue", revenue_version, "auto")
    return registry


def retrain_model(registry, name, frame, **settings):
    version = train_version(registry, name, io.BytesIO(to_csv(frame)), TrainingSettings(**settings))
    return publish_version(registry, name, version, "auto")


def test_retrain_keeps_the_target_task_features_types_and_nullability(registry):
    frame = NEW_CUSTOMERS.iloc[:, ::-1].dropna().assign(zip=NEW_CUSTOMERS.zip.astype(int)).rename(columns=str.upper)
    result = retrain_model(registry, "revenue", frame)
    assert (result.data.task, result.data.target) == ("regression", "REVENUE")
    assert list(result.data.types.items()) == list(MIXED_TYPES.items())
    assert registry.load_version("revenue", 2).schema.features[0].nullable


@pytest.mark.parametrize(
    ("name", "changes", "settings", "reason_code"),
    [
        ("churn", {}, {}, "passed"),
        ("churn", {"churn": NEW_CUSTOMERS.churn.str.upper()}, {}, "passed"),
        ("churn", {"churn": NEW_CUSTOMERS.churn.map({"Yes": "No", "No": "Yes"})}, {}, "less_accurate"),
        ("churn", {}, {"types": "member=category"}, "features_changed"),
        ("revenue", {}, {}, "passed"),
        ("revenue", {"revenue": NEW_CUSTOMERS.revenue * 100}, {}, "less_accurate"),
        ("revenue", {"revenue": NEW_CUSTOMERS.revenue.to_numpy()[::-1]}, {}, "no_better_than_guessing"),
        ("revenue", {"revenue": NEW_CUSTOMERS.churn}, {"task": "classification"}, "task_changed"),
    ],
)
@pytest.mark.parametrize("live_has_rows", [True, False])
def test_promotion_of_mixed_models(registry, name, changes, settings, reason_code, live_has_rows):
    if not live_has_rows:
        import_archive(registry, name, registry.export_version(name), "always", ModelLimits())
    table = select_columns(NEW_CUSTOMERS.assign(**changes), name)
    assert retrain_model(registry, name, table, **settings).reason_code == reason_code


def test_format_1_model_keeps_its_features_until_told_otherwise(tmp_path):
    registry = LocalRegistry(shutil.copytree(FORMAT_1 / "store", tmp_path / "store"))
    frame = pd.read_csv(FORMAT_1 / "parcels.csv").assign(depot=["north", "south"] * 30)
    kept = retrain_model(registry, "parcels", frame)
    assert (kept.reason_code, "depot" in kept.data.features) == ("passed", False)
    assert "set features to all" in kept.data.ignored[-1].reason
    widened = retrain_model(registry, "parcels", frame, features="all")
    assert (widened.reason_code, widened.data.types["depot"]) == ("features_changed", "category")


def count_stored_rows(archive, rows):
    """How many of `rows` some array holds along its last axis, in their own or in scaled units."""
    with np.load(io.BytesIO(archive)) as file:
        arrays = [array for array in file.values() if array.dtype.kind == "f" and array.shape[-1:] == rows.shape[1:]]
        vectors = np.concatenate([array.reshape(-1, rows.shape[1]) for array in arrays])
        vectors = np.r_[vectors, vectors * file["scaler.scale"] + file["scaler.mean"]]
    return np.isclose(rows[:, None], vectors, rtol=1e-9).all(axis=2).any(axis=1).sum()


@pytest.mark.parametrize("format_number", [1, 2])
def test_export_holds_rows_only_on_request(tmp_path, format_number):
    registry, rows = (
        LocalRegistry(shutil.copytree(FORMAT_1 / "store", tmp_path / "store")),
        FLOWERS[FEATURES].to_numpy(),
    )
    if format_number == 2:
        publish_version(registry, "iris", fit_model(FLOWERS), "always")
    assert count_stored_rows(registry.export_version("iris"), rows) == 0
    assert count_stored_rows(registry.export_version("iris", with_rows=True), rows) == 150


def test_cluster_of_one_row_does_not_store_that_row(registry):
    frame = pd.concat([FLOWERS[FEATURES], pd.DataFrame([[912.3, 804.7, 77.1, 650.9]], columns=FEATURES)])
    result = retrain_model(registry, "lone", frame, k=2)
    assert sorted(result.metrics.kmeans[2].sizes) == [1, 150]
    assert count_stored_rows(registry.read_archive("lone", 1), frame.to_numpy()) == 0


@pytest.mark.parametrize(("name", "table"), [("churn", CHURN_TABLE), ("revenue", REVENUE_TABLE)])
@pytest.mark.parametrize("with_rows", [True, False])
def test_both_forms_of_export_can_be_imported_and_reported(registry, name, table, with_rows):
    archive = registry.export_version(name, with_rows=with_rows)
    for reason_code in "first_version", "passed":
        assert import_archive(registry, "copy", archive, "auto", ModelLimits()).reason_code == reason_code
    report = render_report(registry.load_version("copy", with_rows=True))
    assert ("imported without its rows" in report) != with_rows
    assert table.plan.mode()[0] in report


def test_deleting_removes_the_rows_too(registry, churn_version):
    publish_version(registry, "churn", churn_version, "never")
    registry.delete_version("churn", 2)
    registry.delete_model("revenue")
    assert sorted(path.name for path in registry.root.rglob("*.npz")) == ["1.npz", "1.rows.npz"]
