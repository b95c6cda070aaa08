"""Duplicates, groups and time must not leak into the figures, and the warnings must say when to doubt them."""

import io

import numpy as np
import pandas as pd
import pytest

from iris_service.core.errors import InvalidInputError
from iris_service.training.pipeline import train_version
from iris_service.training.publish import publish_version
from iris_service.training.settings import TrainingSettings
from tests.support.data import FLOWERS, LocalRegistry, fit_model, predict_frame, to_csv
from tests.support.mixed import CHURN_TABLE, REVENUE_TABLE, create_noise

RECIPES = [
    {"recipe": "auto"},
    {"recipe": "tuned", "test_fraction": 0.4},
    {"recipe": "classic", "test_fraction": 0.4, "learning_rate": 2, "epochs": 1000, "neuron_steps": 1},
]
with_each_recipe = pytest.mark.parametrize("settings", RECIPES, ids=lambda settings: settings["recipe"])


def list_warnings(version):
    return [(warning.code, warning.feature) for warning in version.metadata.warnings]


def create_visits():
    """Five nearly equal visits of each patient, whose label is random."""
    frame = pd.concat([create_noise().assign(patient=[f"P{index}" for index in range(150)])] * 5, ignore_index=True)
    frame[list("abcdefgh")] += np.random.default_rng(1).normal(0, 0.01, (len(frame), 8))
    return frame


def create_history(row_count=500):
    """The effect of `x` reverses in the latest fifth of the rows, which are not the last in the file."""
    rng = np.random.default_rng(0)
    days, x = rng.permutation(row_count), rng.normal(size=row_count)
    labels = np.where((x > 0) == (days < 0.8 * row_count), "up", "down")
    return pd.DataFrame({"x": x, "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"), "label": labels})


@with_each_recipe
def test_duplicated_random_labels_score_at_chance(settings):
    version = fit_model(pd.concat([create_noise()] * 5), "noise", **settings)
    assert version.metadata.metrics.test.accuracy == pytest.approx(0.5, abs=0.16)
    assert version.metadata.data.duplicate_rows == 600
    assert list_warnings(version) == [("no_better_than_baseline", None), ("duplicate_rows", None)]


@pytest.mark.parametrize("level_count", [2, 60])
def test_rows_that_are_equal_by_chance_are_not_duplicates(level_count):
    rng = np.random.default_rng(0)
    levels = rng.integers(level_count, size=1200)
    frame = pd.DataFrame({"shop": [f"s{level}" for level in levels], "open": rng.random(1200) < 0.5})
    version = fit_model(frame.assign(label=np.where(levels % 2, "a", "b")), "shops")
    assert version.metadata.metrics.test.accuracy > 0.99
    assert version.metadata.data.duplicate_rows < 0.05 * len(frame)


@with_each_recipe
def test_group_stays_on_one_side(settings):
    visits = create_visits()
    assert fit_model(visits, "visits", ignore="patient", **settings).metadata.metrics.test.accuracy > 0.75
    version = fit_model(visits, "visits", group="Patient", **settings)
    assert version.metadata.metrics.test.accuracy == pytest.approx(0.5, abs=0.16)
    assert [(entry.column, entry.reason) for entry in version.metadata.data.ignored] == [("patient", "it is the group")]


def test_copies_do_not_leak_between_groups():
    frame = pd.concat([create_noise()] * 2).assign(site=[f"S{index}" for index in range(300)])
    assert fit_model(frame, "sites", group="site").metadata.metrics.test.accuracy < 0.66


@with_each_recipe
def test_time_tests_on_the_latest_rows(settings):
    frame = create_history()
    version = fit_model(frame, "history", time="day", features="x", **settings | {"test_fraction": 0.2})
    assert set(version.rows.held_out.test.numbers - 1) == set(frame.day.nlargest(100).index)
    assert version.metadata.metrics.test.accuracy < 0.1


def test_network_that_is_served_after_a_time_split_has_seen_the_latest_rows():
    frame = create_history()
    version, latest = fit_model(frame, "history", time="day"), frame.nlargest(60, "day")
    assert version.metadata.metrics.test.accuracy < 0.2
    assert (np.take(version.schema.classes, predict_frame(version, latest)["label"]) == latest.label).mean() > 0.8


def test_retrain_inherits_the_split_and_the_threshold(tmp_path):
    registry, visits = LocalRegistry(tmp_path), create_visits()
    first = fit_model(visits, "visits", group="patient", threshold=0.3, positive_class="x", recipe="tuned")
    publish_version(registry, "visits", first, "auto")

    def retrain_model(frame, **settings):
        return train_version(
            registry, "visits", io.BytesIO(to_csv(frame)), TrainingSettings(recipe="tuned", **settings)
        )

    schema = retrain_model(visits).schema
    assert (schema.group, schema.positive_class, schema.threshold) == ("patient", "x", 0.3)
    with pytest.raises(InvalidInputError, match="live version's group is 'patient'"):
        retrain_model(visits.drop(columns="patient"))
    schema = retrain_model(visits.drop(columns="patient"), group="", positive_class="y").schema
    assert (schema.group, schema.positive_class, schema.threshold) == (None, "y", None)


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (CHURN_TABLE, {"group": "zip"}, "needs 5 groups.*'zip' has 3"),
        (CHURN_TABLE, {"group": "nowhere"}, "group names 'nowhere'"),
        (CHURN_TABLE, {"group": "churn", "target": "churn"}, "is the target"),
        (CHURN_TABLE, {"time": "plan"}, "neither dates nor numbers"),
        (CHURN_TABLE.assign(year=2024), {"time": "year"}, "too few rows"),
        (FLOWERS.assign(day=range(150)), {"time": "day", "test_fraction": 0.4}, "no training row of 'virginica'"),
        (CHURN_TABLE, {"positive_class": "maybe"}, "must be one of 'No', 'Yes'"),
        (FLOWERS, {"threshold": 0.3}, "threshold needs two classes"),
        (REVENUE_TABLE, {"target": "revenue", "threshold": 0.3}, "threshold would not be used"),
        (CHURN_TABLE, {"task": "cluster", "time": "joined"}, "time would not be used"),
    ],
)
def test_invalid_split_and_decision_settings(table, settings, message):
    with pytest.raises(InvalidInputError, match=message):
        fit_model(table, "table", **settings)


def test_clean_tables_have_no_warning(tuned_version, churn_version, revenue_version):
    assert [list_warnings(version) for version in (tuned_version, churn_version, revenue_version)] == [[], [], []]


@pytest.mark.parametrize(
    ("table", "target", "leak"),
    [
        (CHURN_TABLE, "churn", (CHURN_TABLE.churn == "Yes") * CHURN_TABLE.spend),
        (CHURN_TABLE, "churn", CHURN_TABLE.zip.where(CHURN_TABLE.churn == "Yes")),
        (REVENUE_TABLE, "revenue", (REVENUE_TABLE.revenue * 0.2).round(1)),
    ],
    ids=["number", "missing category", "regression"],
)
def test_leak_is_named(table, target, leak):
    assert list_warnings(fit_model(table.assign(refund=leak), "leak", target=target)) == [("possible_leak", "refund")]


@pytest.mark.parametrize(("table", "text"), [(FLOWERS[::3], "only 50 distinct rows"), (FLOWERS[:105], "'virginica'")])
def test_few_rows_are_reported(table, text):
    (warning,) = fit_model(table, "few").metadata.warnings
    assert (warning.code, text in warning.message) == ("few_rows", True)
