"""A pandas or Polars frame gives the same results as its CSV."""

import asyncio
import io
import json
import subprocess
import sys
from datetime import timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from iris_service.client import AsyncClient, Client, ServiceError, SkippedRow
from iris_service.training.publish import publish_version
from tests.support.data import FEATURES, FLOWERS, QUICK_SETTINGS, LocalRegistry, to_csv, to_parquet
from tests.support.mixed import CHURN_TABLE, MIXED_TYPES

PANDAS = CHURN_TABLE[:60]
POLARS = pl.read_parquet(to_parquet(PANDAS))


def replace_missing(value):
    frame = PANDAS.astype(object)
    for name in "age", "plan":
        frame[name] = pd.Series([value if pd.isna(cell) else cell for cell in frame[name]], dtype=object)
    return frame


def convert_to_arrow():
    arrow = pytest.importorskip("pyarrow")
    dtypes = {
        "spend": arrow.decimal128(8, 2),
        "joined": arrow.date32(),
        "plan": arrow.dictionary(arrow.int8(), arrow.string()),
    }
    frame = PANDAS.convert_dtypes(dtype_backend="pyarrow")
    return frame.astype({name: pd.ArrowDtype(dtype) for name, dtype in dtypes.items()})


# Each holds the same table.
VARIANTS = {
    "pandas": lambda: PANDAS,
    "None": lambda: replace_missing(None),
    "NaN": lambda: replace_missing(np.nan),
    "NaT": lambda: replace_missing(pd.NaT),
    "NA": lambda: replace_missing(pd.NA),
    "nullable": PANDAS.convert_dtypes,
    "arrow": lambda: pytest.importorskip("pyarrow") and PANDAS.convert_dtypes(dtype_backend="pyarrow"),
    "arrow decimals, dates and dictionaries": convert_to_arrow,
    "categorical": lambda: PANDAS.astype("category"),
    "float32": lambda: PANDAS.astype({"age": "Float32", "spend": "float32"}),
    "sparse": lambda: PANDAS.astype({"age": "Sparse[float64]"}),
    "dates": lambda: PANDAS.assign(joined=PANDAS.joined.dt.date),
    "seconds": lambda: PANDAS.astype({"joined": "datetime64[s]"}),
    "zoned": lambda: PANDAS.assign(
        joined=PANDAS.joined.dt.tz_localize("UTC").dt.tz_convert(timezone(timedelta(hours=-9)))
    ),
    "decimals": lambda: PANDAS.assign(spend=[Decimal(str(value)) for value in PANDAS.spend]),
    "formatted numbers": lambda: PANDAS.assign(spend=[f"${value:,}" for value in PANDAS.spend]),
    "decimal commas": lambda: PANDAS.assign(spend=[str(value).replace(".", ",") for value in PANDAS.spend]),
    "other columns": lambda: pd.concat(
        [PANDAS, pd.DataFrame({7: [[1], {}] * 30, ("a", 1): pd.Timedelta(1), "^.*$": None, "": b"x"})], axis=1
    ),
    "duplicate index": lambda: PANDAS.set_axis([5, 5, 2] * 20),
    "MultiIndex": lambda: PANDAS.set_index(["zip", "churn"], drop=False),
    "polars": lambda: POLARS,
    "lazy": POLARS.lazy,
    "polars NaN": lambda: POLARS.with_columns(pl.col("age").fill_null(np.nan), pl.col("spend").cast(pl.Float32)),
    "polars enum": lambda: POLARS.cast({"plan": pl.Enum(["Pro max", "Plus", "Basic"]), "zip": pl.Categorical}),
    "polars decimals and dates": lambda: POLARS.cast({"spend": pl.Decimal(10, 2), "joined": pl.Date}),
    "polars zoned": lambda: POLARS.with_columns(pl.col("joined").dt.convert_time_zone("America/Anchorage")),
    "polars other columns": lambda: POLARS.with_columns(
        pl.Series("object", [object()] * 60), a=None, b=[1], c=pl.duration(days=1), d=pl.time(1), e=pl.struct("age")
    ),
}


@pytest.fixture(scope="module")
def shared_registry(tmp_path_factory, tuned_version, churn_version, revenue_version):
    registry = LocalRegistry(tmp_path_factory.mktemp("store"))
    for name, version in ("iris", tuned_version), ("churn", churn_version), ("revenue", revenue_version):
        publish_version(registry, name, version, "auto")
    return registry


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url, model="churn", token=server.token, batch_rows=40) as instance:
        yield instance


def score_csv(server, frame, path="churn/predict", **options):
    """The columns that the server adds to the frame's CSV."""
    response = server.http.post(
        f"/models/{path}", content=to_csv(frame), params=options, headers={"accept": "text/csv"}
    )
    return pd.read_csv(io.BytesIO(response.raise_for_status().content)).iloc[:, frame.shape[1] :]


def list_cells(frame):
    """By column, with None for each missing cell."""
    if isinstance(frame, pl.DataFrame):
        return list(frame.to_dict(as_series=False).items())
    return [(name, column.to_numpy(object, na_value=None).tolist()) for name, column in frame.items()]


@pytest.fixture(scope="module")
def expected(server, client):
    """The results for the table as CSV."""
    return {
        "frame": score_csv(server, PANDAS),
        "evaluate": client.evaluate(to_csv(PANDAS)),
        "drift": client.drift(to_csv(PANDAS)),
    }


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_scores_as_its_csv(client, expected, name):
    frame = VARIANTS[name]()
    result = client.predict(frame, as_frame=True)
    assert list_cells(result) == list_cells(expected["frame"])
    if isinstance(frame, pd.DataFrame):
        pd.testing.assert_index_equal(result.index, frame.index)
    else:
        assert type(result) is pl.DataFrame
    assert [item.probabilities["Yes"] for item in client.predict(frame)] == expected["frame"].probability_Yes.tolist()
    assert (client.evaluate(frame), client.drift(frame)) == (expected["evaluate"], expected["drift"])


@pytest.mark.parametrize(
    ("model", "action", "options"),
    [
        ("churn", "predict", {"coverage": 0.99, "explain": True, "threshold": 0.2}),
        ("revenue", "predict", {"coverage": 0.9, "explain": True}),
        ("churn", "cluster", {}),
    ],
)
def test_skipped_rows_keep_their_index_with_every_output(server, model, action, options):
    options |= {"invalid": "skip"}
    frame = PANDAS[:9].set_axis(list("ihgfedcba"))
    frame.loc[["i", "h", "g"], "spend"] = np.nan  # The whole of the first batch.
    frame.loc["c", "joined"] = pd.NaT
    frame.loc["b", "age"] = np.inf
    expected = score_csv(server, frame, f"{model}/{action}", **options)
    if "prediction_set" in expected:
        expected["prediction_set"] = expected.prediction_set.map(json.loads, na_action="ignore")
    with Client(server.url, model=model, batch_rows=3) as client:
        score_rows = getattr(client, action)
        for rows in pl.read_parquet(to_parquet(frame)), frame:
            result, empty = (score_rows(part, as_frame=True, **options) for part in (rows, rows[:0]))
            assert list_cells(result) == list_cells(expected)
            assert (len(empty), list(empty.columns), list(empty.dtypes)) == (0, list(expected), list(result.dtypes))
        is_skipped = [type(item) is SkippedRow for item in score_rows(frame, **options)]
    assert result.index[result.error.notna()].tolist() == frame.index[is_skipped].tolist() == list("ihgcb")
    assert result.unusual.dtype == "boolean"


@pytest.mark.parametrize("as_frame", [False, True])
def test_error_names_the_row_in_the_whole_frame(client, as_frame):
    with pytest.raises(ServiceError, match="Row 51: age"):
        client.predict(PANDAS.assign(age=[30] * 50 + [np.inf] * 10), as_frame=as_frame)


def test_large_frame_is_sent_as_parquet_in_batches_of_one_version(server):
    frame, requests = pd.concat([FLOWERS] * 40), []
    with Client(server.url, batch_rows=4000, event_hooks={"request": [requests.append]}) as client:
        assert client.predict(frame) == client.predict(FLOWERS) * 40
    assert [(request.content[:1], request.url.query) for request in requests] == [
        (b"P", b""),
        (b"P", b"version=1"),
        (b"{", b""),
    ]


def test_output_names_avoid_the_callers_columns(client):
    frame = PANDAS.assign(cluster=1, unusual="mine", model_version=7)
    result = client.cluster(frame, as_frame=True)
    assert list(result) == ["cluster_2", "distance", "cluster_label", "unusual_2", "model_version_2"]
    scored = PANDAS.join(client.predict(PANDAS, as_frame=True))
    pd.testing.assert_frame_equal(PANDAS.join(client.predict(scored, as_frame=True)), scored)


def test_unnamed_columns_are_taken_in_order(server):
    unnamed = pd.DataFrame(FLOWERS[FEATURES].to_numpy())
    with Client(server.url) as client:
        assert client.predict(unnamed) == client.predict(FLOWERS)
        pd.testing.assert_frame_equal(client.predict(unnamed, as_frame=True), client.predict(FLOWERS, as_frame=True))


def test_empty_frames_give_empty_batches(client):
    for frame in PANDAS[:0], POLARS.clear(), pd.DataFrame(), pd.DataFrame(columns=list(MIXED_TYPES)):
        batch = client.predict(frame)
        assert (batch, batch.version) == ([], 1)


@pytest.mark.parametrize("invalid", ["error", "skip"])
def test_id_keeps_its_type(client, invalid):
    for ids in [2**53 + 1, 7], ["007", None]:
        batch = client.predict(PANDAS[:2].assign(key=ids), id="key", invalid=invalid)
        assert [item.id for item in batch] == ids


@pytest.mark.parametrize(
    ("rows", "options", "error_type", "expected_text"),
    [
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), {}, ValueError, "same name"),
        (PANDAS[[]], {}, ValueError, "no columns"),
        (PANDAS, {"as_frame": True, "id": "zip"}, ValueError, "id does not apply"),
        ([[1, 2]], {"as_frame": True}, TypeError, "rows is a list"),
        (PANDAS.drop(columns="zip"), {"invalid": "skip"}, ServiceError, "no column for 'zip'"),
    ],
)
def test_unusable_frame_is_rejected(client, rows, options, error_type, expected_text):
    with pytest.raises(error_type, match=expected_text):
        client.predict(rows, **options)


def test_async_client_returns_a_frame(server, client):
    async def predict_frame():
        async with AsyncClient(server.url, model="churn") as async_client:
            return await async_client.predict(POLARS.lazy(), as_frame=True)

    assert_frame_equal(asyncio.run(predict_frame()), client.predict(POLARS, as_frame=True))


def test_frame_trains_as_its_csv(server):
    frame = VARIANTS["nullable"]().astype({"plan": "category"}).assign(**{"a, b": np.arange(60) % 7})
    with Client(server.url, model="trained", token=server.token) as client:
        settings = QUICK_SETTINGS | {"promote": "never", "k": np.array([2])}
        expected = client.train(to_csv(frame), **settings | {"k": 2})
        # A setting with a comma cannot go in a query, so the second frame is sent as JSON.
        for result in client.train(frame, **settings), client.train(frame, types={"a, b": "number"}, **settings):
            assert (result.metrics, result.data["types"]) == (expected.metrics, expected.data["types"])


def test_polars_frame_does_not_import_pandas(server):
    code = f"""
import sys, polars as pl
from iris_service.client import Client
frame = pl.DataFrame([[5.1, 3.5, 1.4, 0.2]], schema={FEATURES}, orient="row")
with Client("{server.url}") as client:
    print(client.predict(frame)[0].label, client.predict(frame, as_frame=True)[0, 0], "pandas" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"setosa", b"setosa", b"False"]
