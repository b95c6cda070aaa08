import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from scipy.special import rel_entr

from iris_service.core.errors import InvalidInputError
from iris_service.models.artifact import deserialize_version, serialize_version
from iris_service.models.drift import statistics
from iris_service.models.drift.histograms import select_predictions
from iris_service.models.drift.report import build_drift_report
from tests.support.data import decode_frame, fit_model
from tests.support.mixed import create_customers, create_noise

NEW_CUSTOMERS = create_customers(20_000, seed=1)


def build_report(version, frame, repeat_count=1):
    rows = decode_frame(version, frame)
    predictions = select_predictions(version.schema, version.main_estimator.predict(rows))
    return build_drift_report(version, repeat_count * version.drift.count_rows(rows, predictions))


def list_drifted(report):
    return [name for name, entry in report.features.items() if entry.drifted]


@given(st.floats(0, 500), st.integers(1, 22))
def test_chi_squared_tail_matches_scipy(statistic, degrees_of_freedom):
    expected = stats.chi2.sf(statistic, degrees_of_freedom)
    assert statistics.compute_chi_squared_tail(statistic, degrees_of_freedom) == pytest.approx(
        expected, rel=1e-9, abs=0
    )


@given(arrays(np.int64, (2, 6), elements=st.integers(3, 200)))
def test_statistics_match_scipy(table):
    samples = [np.repeat(np.arange(6), counts) for counts in table]
    expected = stats.mannwhitneyu(*samples, use_continuity=False, method="asymptotic").pvalue
    assert statistics.compute_shift_p_value(table.astype(float)) == pytest.approx(expected, rel=1e-6)

    total = table.sum()
    correction = 1 + ((total / table.sum(1)).sum() - 1) * ((total / table.sum(0)).sum() - 1) / (6 * total * 5)
    expected = stats.chi2.sf(stats.chi2_contingency(table, lambda_="log-likelihood").statistic / correction, 5)
    assert statistics.compute_homogeneity_p_value(table.astype(float)) == pytest.approx(expected, rel=1e-6)

    first, second = table / table.sum(axis=1, keepdims=True)
    expected = (rel_entr(first, second) + rel_entr(second, first)).sum()
    assert statistics.compute_stability_index(first, second) == pytest.approx(expected)


@pytest.mark.parametrize("row_count", [0, 1, 7, 8, 20_000])
def test_counts_match_numpy_and_add_up(churn_version, row_count):
    reference, rows = churn_version.drift, decode_frame(churn_version, NEW_CUSTOMERS)[:row_count]
    counts = reference.count_rows(rows)
    histograms, hash_counts = reference.split_counts(counts)
    for values, edges, actual in zip(rows.T, reference.edges, histograms, strict=False):
        bin_indices = np.where(np.isnan(values), 0, 1 + np.digitize(values, edges))
        assert actual.tolist() == np.bincount(bin_indices, minlength=len(actual)).tolist()
    assert hash_counts.sum() == row_count
    assert (reference.count_rows(rows[:3]) + reference.count_rows(rows[3:]) == counts).all()


@pytest.mark.parametrize(("distinct_count", "repeat_count"), [(100, 1), (5000, 1), (100, 50), (2000, 500)])
def test_effective_rows_are_the_distinct_ones(churn_version, distinct_count, repeat_count):
    rows = np.random.default_rng(0).integers(0, 50, (distinct_count, 6)).astype(float)
    hash_counts = churn_version.drift.split_counts(churn_version.drift.count_rows(rows) * repeat_count)[1]
    assert statistics.estimate_effective_rows(hash_counts, 0) == pytest.approx(distinct_count, rel=0.25)


@pytest.mark.parametrize("model", ["churn", "revenue"])
@pytest.mark.parametrize(("row_count", "repeat_count"), [(100, 1), (500, 1), (100, 10_000), (20_000, 50)])
def test_undrifted_batches_rarely_raise_an_alarm(request, model, row_count, repeat_count):
    version = request.getfixturevalue(f"{model}_version")
    batches = [NEW_CUSTOMERS[start : start + row_count] for start in range(0, 20_000, max(row_count, 500))]
    assert np.mean([build_report(version, batch, repeat_count).drifted for batch in batches]) <= 0.05


@pytest.mark.parametrize("direction", [-1, 1])
@pytest.mark.parametrize("name", ["age", "spend"])
def test_half_a_deviation_is_found_in_its_feature(churn_version, name, direction):
    shifted = NEW_CUSTOMERS.assign(**{name: NEW_CUSTOMERS[name] + direction * NEW_CUSTOMERS[name].std() / 2})
    reports = [build_report(churn_version, shifted[start : start + 1000]) for start in range(0, 20_000, 1000)]
    assert [list_drifted(report) for report in reports] == [[name]] * 20


def test_significant_but_small_difference_is_not_drift(churn_version):
    large_reference = replace(
        churn_version.drift, counts=100 * churn_version.drift.counts, effective_rows=np.array(6e4)
    )
    version = replace(churn_version, drift=large_reference)
    member = build_report(version, NEW_CUSTOMERS.assign(member=np.arange(20_000) % 2 == 0)).features["member"]
    assert (member.p_value < 1e-9, member.score < 0.1, member.drifted) == (True, True, False)


@pytest.mark.parametrize(("name", "value", "field"), [("spend", None, "missing"), ("plan", "Gold", "unseen")])
def test_missing_cells_and_unseen_categories_are_drift(churn_version, name, value, field):
    frame = NEW_CUSTOMERS[:1000].copy()
    frame.loc[:99, name] = value
    report = build_report(churn_version, frame)
    assert list_drifted(report) == [name]
    assert dict(getattr(report.features[name], field)) == {"training": 0, "observed": 0.1}


def test_later_dates_are_not_drift(churn_version):
    frame = NEW_CUSTOMERS[:1000]
    assert not list_drifted(build_report(churn_version, frame.assign(joined=frame.joined + pd.Timedelta(weeks=200))))


def test_one_repeated_row_is_drift(churn_version):
    assert build_report(churn_version, NEW_CUSTOMERS[:1], repeat_count=500).drifted


@pytest.mark.parametrize(("row_count", "expected"), [(1, None), (49, None), (50, False)])
def test_verdict_needs_enough_rows(churn_version, row_count, expected):
    report = build_report(churn_version, NEW_CUSTOMERS[:row_count])
    assert (report.drifted, "no verdict" in report.reason) == (expected, expected is None)


def create_discrete_rows(row_count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({f"code_{size}": rng.integers(size, size=row_count) for size in (15, 300, 1500)})
    frame = ("c" + frame.astype(str)).assign(
        flag=rng.random(row_count) < 0.03,
        stars=rng.integers(1, 6, row_count),
        refund=np.where(rng.random(row_count) < 0.95, 0, rng.lognormal(5, 1, row_count)),
        timestamp=1.7e9 + rng.normal(0, 30, row_count),
    )
    return frame.assign(flag=frame.flag.astype(int), label=rng.choice(list("abc"), row_count))


@pytest.mark.parametrize("row_count", [600, 6000])
def test_many_categories_and_discrete_numbers(row_count):
    frame, number_names = create_discrete_rows(row_count, seed=0), ["flag", "stars", "refund", "timestamp"]
    types = dict.fromkeys(frame.columns[:3], "category") | dict.fromkeys(number_names, "number")
    version = fit_model(frame, "discrete", features=list(types), types=types)
    batch = create_discrete_rows(20_000, seed=1)
    assert list_drifted(build_report(version, batch)) == []
    for direction in -0.5, 0.5:
        shifted = batch.assign(**{name: batch[name] + direction * batch[name].std() for name in number_names})
        assert list_drifted(build_report(version, shifted[:1000])) == number_names


@pytest.mark.parametrize("settings", [{}, {"recipe": "tuned"}, {"recipe": "classic"}], ids=str)
def test_overfitted_network_shows_no_drift_in_its_prediction(settings):
    version = fit_model(create_noise(300), "noise", **settings)
    assert not build_report(version, create_noise(5000, seed=1)).prediction.drifted


def test_bins_name_no_rare_category():
    frame = create_noise(200).assign(city=["Oslo"] * 150 + ["Rome"] * 46 + ["Tiny"] * 4)
    bins = build_report(fit_model(frame, "cities", task="cluster", k=[2]), frame).features["city"].bins
    assert [(entry.name, entry.observed) for entry in bins] == [
        ("missing", 0),
        ("unseen", 0),
        ("Oslo", 0.75),
        ("Rome", 0.23),
        ("1 other", 0.02),
    ]


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("drift.edges", lambda edges: edges[:, ::-1]),
        ("drift.counts", np.negative),
        ("drift.counts", np.zeros_like),
        ("drift.counts", lambda counts: counts[:, 1:]),
        ("drift.effective_rows", np.zeros_like),
    ],
)
def test_inconsistent_histograms_are_rejected(churn_version, key, change):
    stored, buffer = dict(np.load(io.BytesIO(serialize_version(churn_version)))), io.BytesIO()
    np.savez(buffer, **stored | {key: change(stored[key])})
    with pytest.raises(InvalidInputError, match="drift"):
        deserialize_version(buffer.getvalue())
