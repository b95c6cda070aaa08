"""`drift` and `evaluate` on a table, by HTTP, by command and by client."""

import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from iris_service.client import Client
from iris_service.core.limits import ModelLimits
from iris_service.training.publish import import_archive, publish_version
from tests.support.assertions import assert_error_response
from tests.support.data import FLOWERS, LocalRegistry, fit_model, to_csv, to_parquet
from tests.support.mixed import CHURN_TABLE, create_customers, select_columns
from tests.support.processes import ServerProcess, run_cli

NEW_ROWS = select_columns(create_customers(1000, seed=1), "churn", "revenue")
OLDER_ROWS = NEW_ROWS.assign(age=NEW_ROWS.age + 25)
CHANGED_ROWS = NEW_ROWS.assign(churn=NEW_ROWS.churn[::-1].to_numpy(), revenue=NEW_ROWS.revenue + 3)


@pytest.fixture(scope="module")
def server(tmp_path_factory, tuned_version, churn_version, revenue_version):
    registry = LocalRegistry(tmp_path_factory.mktemp("store"))
    versions = {"iris": tuned_version, "churn": churn_version, "revenue": revenue_version}
    versions["segments"] = fit_model(select_columns(CHURN_TABLE), "segments", task="cluster", k=[3])
    for name, version in versions.items():
        publish_version(registry, name, version, "auto")
    publish_version(registry, "churn", fit_model(CHURN_TABLE, "churn", threshold=0.2), "never")
    for name in "churn", "revenue":
        import_archive(registry, f"imported-{name}", registry.export_version(name), "auto", ModelLimits())
    with ServerProcess(registry.root, "--max-rows", 5000) as server:
        yield server


def post_table(server, model, action, table, **query):
    content = table if isinstance(table, bytes) else to_csv(table)
    return server.admin.post(f"/models/{model}/{action}", content=content, params=query)


def score_table(server, model, frame, **query):
    headers = {"accept": "text/csv"}
    response = server.http.post(f"/models/{model}/predict", content=to_csv(frame), headers=headers, params=query)
    return pd.read_csv(io.BytesIO(response.content))


@pytest.mark.parametrize("version", [1, 2])
def test_classification_metrics_match_scikit_learn(server, version):
    scored = score_table(server, "churn", NEW_ROWS, version=version)
    result = post_table(server, "churn", "evaluate", NEW_ROWS, version=version).json()
    scores, positive_class = result["metrics"]["test"], server.http.get("/models/churn").json()["positive_class"]
    ranking = scored.churn == positive_class, scored[f"probability_{positive_class}"]
    assert scores.pop("classes")["Yes"]["recall"] == metrics.recall_score(
        scored.churn, scored.predicted_label, pos_label="Yes"
    )
    assert scores == pytest.approx(
        {
            "log_loss": metrics.log_loss(*ranking),
            "accuracy": metrics.accuracy_score(scored.churn, scored.predicted_label),
            "roc_auc": metrics.roc_auc_score(*ranking),
            "average_precision": metrics.average_precision_score(*ranking),
        }
    )
    assert (result["version"], result["rows"], result["seen_rows"]) == (version, 1000, 0)


def test_regression_metrics_match_scikit_learn(server):
    scored = score_table(server, "revenue", NEW_ROWS)
    pair = scored.revenue, scored.predicted_value
    priced = NEW_ROWS.assign(revenue=NEW_ROWS.revenue.map("${:,.2f}".format))
    for frame in NEW_ROWS, priced:
        assert post_table(server, "revenue", "evaluate", frame).json()["metrics"]["test"] == pytest.approx(
            {
                "rmse": metrics.root_mean_squared_error(*pair),
                "mae": metrics.mean_absolute_error(*pair),
                "r2": metrics.r2_score(*pair),
            }
        )


@pytest.mark.parametrize("model", ["churn", "revenue", "imported-churn", "imported-revenue"])
def test_degraded_only_where_the_target_has_changed(server, model):
    frames = NEW_ROWS, NEW_ROWS[:30], CHANGED_ROWS, CHANGED_ROWS[:19], pd.concat([CHANGED_ROWS[:5]] * 10)
    results = [post_table(server, model, "evaluate", frame).json() for frame in frames]
    assert [result["degraded"] for result in results] == [False, False, True, None, None]
    assert "no verdict" in results[-1]["reason"]


@pytest.mark.parametrize(("model", "table", "row_count"), [("churn", CHURN_TABLE, 600), ("iris", FLOWERS, 31)])
def test_training_rows_give_the_held_out_figures(server, model, table, row_count):
    expected = server.http.get(f"/models/{model}/versions/1").json()["metrics"]["test"]
    result = post_table(server, model, "evaluate", table).json()
    assert result["metrics"]["test"]["log_loss"] == pytest.approx(expected["log_loss"])
    assert (result["rows"], result["seen_rows"]) == (row_count, len(table))


@pytest.mark.parametrize("action", ["drift", "evaluate"])
def test_every_format_gives_the_same_result(server, action):
    frame = NEW_ROWS.assign(joined=NEW_ROWS.joined.astype(str))
    records = frame.to_json(orient="records")
    respelled = frame.assign(churn=frame.churn.str.upper() + " ").rename(columns=str.title).iloc[:, ::-1]
    contents = [
        to_csv(respelled, sep=";", decimal=","),
        gzip.compress(to_csv(frame)),
        to_parquet(frame),
        records.encode(),
        b'{"rows": %b}' % records.encode(),
        frame.to_json(orient="split").encode(),
    ]
    expected = post_table(server, "churn", action, frame).json()
    assert expected["rows"] == 1000
    assert [post_table(server, "churn", action, content).json() for content in contents] == [expected] * len(contents)
    assert server.admin.post(f"/models/churn/{action}", files={"file": to_csv(frame)}).json() == expected


def test_target_is_found_without_its_name(server):
    expected = post_table(server, "iris", "evaluate", FLOWERS).json()
    prefixed = FLOWERS.assign(species="Iris-" + FLOWERS.species)
    for content, query in [
        (to_csv(prefixed, header=False), {}),
        (to_csv(FLOWERS.rename(columns={"species": "class"})), {}),
        (to_csv(FLOWERS.rename(columns={"species": "truth"})), {"target": "truth"}),
        (to_csv(FLOWERS.iloc[:, [4, 0, 1, 2, 3]], header=False), {"target": "1"}),
    ]:
        assert post_table(server, "iris", "evaluate", content, **query).json() == expected


@pytest.mark.parametrize(
    ("model", "action", "name", "value"),
    [
        ("churn", "evaluate", "churn", "Maybe"),
        ("revenue", "evaluate", "revenue", "many"),
        ("churn", "evaluate", "spend", None),
        ("churn", "drift", "spend", "many"),
    ],
)
def test_invalid_row_is_named_or_skipped(server, model, action, name, value):
    frame = NEW_ROWS.astype(object)
    frame.loc[6, name] = value
    assert_error_response(post_table(server, model, action, frame), "invalid_input", "skip", row=7, field=name)
    expected = post_table(server, model, action, frame.drop(6)).json() | {"skipped": 1}
    assert post_table(server, model, action, frame, invalid="skip").json() == expected


def test_rows_without_a_target_are_skipped(server):
    frame = NEW_ROWS.assign(churn=NEW_ROWS.churn.where(np.arange(1000) % 4 > 0))
    expected = post_table(server, "churn", "evaluate", frame.dropna(subset="churn")).json() | {"skipped": 250}
    assert post_table(server, "churn", "evaluate", frame).json() == expected


def test_drift_counts_missing_cells_that_scoring_would_refuse(server):
    report = post_table(server, "churn", "drift", NEW_ROWS.assign(spend=NEW_ROWS.spend[:800])).json()
    assert report["features"]["spend"]["missing"] == {"training": 0, "observed": 0.2}
    assert report["reason"] == "There is drift in 'spend'."


@pytest.mark.parametrize("model", ["churn", "revenue", "segments", "imported-churn"])
def test_drift_of_each_task(server, model):
    assert post_table(server, model, "drift", NEW_ROWS).json()["drifted"] is False
    report = post_table(server, model, "drift", OLDER_ROWS.assign(member=True, plan="Pro max")).json()
    assert [name for name, entry in report["features"].items() if entry["drifted"]] == ["age", "plan", "member"]
    assert report["prediction"]["drifted"]


@pytest.mark.parametrize(
    ("model", "action", "table", "code", "mentions"),
    [
        ("segments", "evaluate", NEW_ROWS, "conflict", "without a target"),
        ("churn", "evaluate", NEW_ROWS.drop(columns="churn"), "invalid_input", "no column 'churn'"),
        ("churn", "evaluate", NEW_ROWS.assign(churn=None), "invalid_input", "No row has a valid target"),
        ("churn", "evaluate", NEW_ROWS[:0], "invalid_input", "no rows"),
        ("churn", "drift", NEW_ROWS.drop(columns="age"), "invalid_input", "no column for 'age'"),
        ("churn", "drift", pd.concat([NEW_ROWS] * 6), "too_large", "max_rows"),
        ("churn", "drift", b"", "unreadable", "empty"),
        ("absent", "drift", NEW_ROWS, "not_found", "absent"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_cause(server, model, action, table, code, mentions):
    assert_error_response(post_table(server, model, action, table), code, mentions)


@pytest.mark.parametrize(
    ("action", "frame", "status", "text"),
    [
        ("drift", NEW_ROWS, 0, "like the training rows"),
        ("drift", OLDER_ROWS, 3, "drift in 'age'"),
        ("drift", OLDER_ROWS[:10], 0, "no verdict"),
        ("evaluate", NEW_ROWS, 0, "not measurably worse"),
        ("evaluate", CHANGED_ROWS, 3, "has degraded"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_command_and_client_agree_with_http(server, action, frame, status, text):
    expected = post_table(server, "churn", action, frame).json()
    arguments, options = (
        (server.store_directory, action, "--model", "churn"),
        {"stdin": to_csv(frame), "status": status},
    )
    assert json.loads(run_cli(*arguments, "--json", **options).stdout) == expected
    assert text in run_cli(*arguments, **options).stdout.decode()
    with Client(server.url, model="churn", token=server.token) as client:
        for data in frame, to_csv(frame):
            assert vars(getattr(client, action)(data)).items() >= expected.items()


def test_rows_of_one_group_are_not_independent(isolated_app):
    visits = CHURN_TABLE.assign(patient=[f"p{index % 60}" for index in range(600)])
    publish_version(isolated_app.registry, "visits", fit_model(visits, "visits", group="patient"), "auto")
    frames = [CHANGED_ROWS.assign(patient=[f"q{index % count}" for index in range(1000)]) for count in (10, 100)]
    assert [post_table(isolated_app, "visits", "evaluate", frame).json()["degraded"] for frame in frames] == [
        None,
        True,
    ]
