"""`preview`, through HTTP, the command and the client."""

import json

import pytest

from iris_service.client import Client
from tests.support.assertions import assert_error_response
from tests.support.data import FLOWERS, to_csv, to_parquet
from tests.support.mixed import CHURN_TABLE, CUSTOMERS, MIXED_TYPES, REVENUE_TABLE, select_columns
from tests.support.processes import ServerProcess, run_cli

TABLE = CHURN_TABLE.assign(customer_id=range(len(CHURN_TABLE)))


def preview_table(server, table, model="new", **settings):
    content = table if isinstance(table, bytes) else to_csv(table)
    response = server.admin.post(f"/models/{model}/preview", content=content, params=settings)
    assert response.status_code == 200, response.text
    return response.json()


def index_columns(preview, field):
    return {column["name"]: column[field] for column in preview["columns"]}


def test_preview_agrees_with_pandas_and_changes_nothing(server):
    preview = preview_table(server, TABLE)
    assert (preview["rows"], preview["task"], preview["problem"]) == (600, "classification", None)
    assert index_columns(preview, "type") == MIXED_TYPES | {"churn": "boolean", "customer_id": "number"}
    assert index_columns(preview, "missing") == pytest.approx(TABLE.isna().mean().to_dict())
    roles = dict.fromkeys(MIXED_TYPES, "feature") | {"churn": "target", "customer_id": "ignored"}
    assert index_columns(preview, "role") == roles
    assert index_columns(preview, "reason") == dict.fromkeys(roles) | {"customer_id": "it is an identifier"}
    assert preview["first_rows"] == [line.split(",") for line in to_csv(TABLE).decode().splitlines()[1:6]]
    assert "new" not in [model["name"] for model in server.http.get("/models").json()]


def test_every_interface_gives_the_same_preview(server):
    settings = {"ignore": "spend", "types": "age=category"}
    expected = preview_table(server, TABLE, **settings)
    assert (index_columns(expected, "role")["spend"], index_columns(expected, "type")["age"]) == ("ignored", "category")
    arguments = "preview", "--model", "new", "--ignore", "spend", "--types", "age=category"
    assert json.loads(run_cli(server.store_directory, *arguments, "--json", stdin=to_csv(TABLE)).stdout) == expected
    assert b"ignored: it is an identifier" in run_cli(server.store_directory, *arguments, stdin=to_csv(TABLE)).stdout
    with Client(server.url, model="new", token=server.token) as client:
        assert vars(client.preview(to_csv(TABLE), **settings)) == expected
        assert client.preview(TABLE, ignore=["spend"], types={"age": "category"}).columns == expected["columns"]


@pytest.mark.parametrize(
    ("table", "settings", "has_roles"),
    [
        (REVENUE_TABLE, {}, False),
        (TABLE, {"ignore": "absent"}, False),
        (TABLE, {"types": "absent=number"}, False),
        (TABLE, {"types": "plan=number"}, True),
        (TABLE, {"task": "regression", "target": "churn"}, True),
        (TABLE[TABLE.churn == "No"], {}, True),
        (TABLE.assign(joined=["03/04/2024", "05/06/2024"] * 300), {}, True),
    ],
)
def test_problem_is_the_error_that_training_gives(server, table, settings, has_roles):
    preview = preview_table(server, table, **settings)
    error = server.admin.post("/models/new/train", content=to_csv(table), params=settings).json()["error"]
    assert preview["problem"] == error
    assert [column["role"] is not None for column in preview["columns"]] == [has_roles] * table.shape[1]


def test_problem_sets_the_exit_status(server):
    process = run_cli(server.store_directory, "preview", "--model", "new", stdin=to_csv(REVENUE_TABLE), status=3)
    assert b"The target could be any of" in process.stdout


def test_missing_share_follows_the_settings(server):
    table = TABLE.assign(spend=TABLE.spend.mask(TABLE.index < 60, -999.0), plan=["NA", "EU", "US", "unknown"] * 150)
    missing = index_columns(preview_table(server, table), "missing")
    assert (missing["spend"], missing["plan"]) == (0, 0.25)
    missing = index_columns(preview_table(server, table, missing_values="-999,unknown,EU"), "missing")
    assert (missing["spend"], missing["plan"]) == (0.1, 0.5)
    regions = to_parquet(table[["age", "plan"]])
    assert index_columns(preview_table(server, regions, target="plan"), "missing")["plan"] == 0


def test_group_and_time_are_roles(server):
    table = TABLE.assign(shop=TABLE.index % 20)
    roles = index_columns(preview_table(server, table, group="shop", time="joined", ignore="joined"), "role")
    assert (roles["shop"], roles["joined"]) == ("group", "time")


def test_each_reference_selects_its_own_column(server):
    table = FLOWERS.assign(extra=FLOWERS.petal_length**2)
    table.columns = ["length, cm", "1", "a=b", "x" * 201, "species", "01"]
    references = [column["reference"] for column in preview_table(server, table)["columns"]]
    assert references == ["001", "1", "a=b", "4", "species", "01"]
    for index in 0, 1, 2, 3, 5:
        column = preview_table(server, table, types=f"{references[index]}=category")["columns"][index]
        assert column["type"] == "category"
        assert preview_table(server, table, ignore=references[index])["columns"][index]["role"] == "ignored"


def test_retrain_inherits_only_for_the_same_target(server):
    server.admin.post("/models/churn/train?ignore=spend", content=to_csv(CHURN_TABLE)).raise_for_status()
    table = select_columns(CUSTOMERS, "churn", "revenue")
    for target in "churn", "7":
        assert index_columns(preview_table(server, table, "churn", target=target), "role")["spend"] == "ignored"
    for target in "revenue", "8":
        assert index_columns(preview_table(server, table, "churn", target=target), "role")["spend"] == "feature"


def test_unreadable_and_oversized_tables_are_errors(registry):
    with ServerProcess(registry.root, "--max-rows", 100) as server:
        for content, code in (to_csv(FLOWERS), "too_large"), (b"\x89PNG\r\n\x1a\n\0\0", "unreadable"):
            assert_error_response(server.admin.post("/models/new/preview", content=content), code)
