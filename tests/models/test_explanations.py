import numpy as np
import pandas as pd
import pytest
import shap

from tests.support.data import FEATURES, FLOWERS, decode_frame, fit_model, score_frame
from tests.support.mixed import CHURN_TABLE, REVENUE_TABLE, create_noise


def explain_with_shap(version, frame, output_indices):
    rows = decode_frame(version, frame)
    values = []
    for row, index in zip(rows, output_indices, strict=True):
        # shap treats close values as equal, which dates in seconds are, so it gets offsets from the row.
        origin = np.nan_to_num(row)

        def predict_offsets(offsets, origin=origin, index=index):
            return version.network.predict_target(np.array(offsets) + origin)[index]

        explainer = shap.explainers.Exact(predict_offsets, shap.maskers.Independent(version.background.rows - origin))
        explanation = explainer((row - origin)[None], silent=True)
        values.append([*explanation.base_values, *explanation.values[0]])
    return np.transpose(values)


def get_explained_outputs(arrays):
    """Each row's output index, and that output."""
    if "value" in arrays:
        return np.zeros(len(arrays["value"]), int), arrays["value"]
    return arrays["label"], np.choose(arrays["label"], arrays["probabilities"])


@pytest.fixture(scope="module")
def wide_table():
    frame = create_noise(400).drop(columns="label").join(create_noise(400, seed=1)[["a", "b"]].add_suffix("2"))
    return frame.assign(y=frame.a * frame.b + 2 * frame.c + np.maximum(frame.d, frame.e))


@pytest.fixture(scope="module")
def wide_version(wide_table):
    return fit_model(wide_table, "wide", target="y")


@pytest.mark.parametrize(
    ("version_name", "table"),
    [("tuned_version", FLOWERS), ("churn_version", CHURN_TABLE), ("revenue_version", REVENUE_TABLE)],
)
def test_contributions_equal_shaps_exact_ones(request, version_name, table):
    version, frame = request.getfixturevalue(version_name), table[:150:25]
    arrays = score_frame(version, frame, explain=True)
    output_indices, outputs = get_explained_outputs(arrays)
    np.testing.assert_allclose(arrays["explanation"], explain_with_shap(version, frame, output_indices), atol=1e-9)
    np.testing.assert_allclose(arrays["explanation"].sum(axis=0), outputs, rtol=1e-12)


def test_sampled_contributions_add_up_and_are_close_to_exact(wide_version, wide_table):
    arrays = score_frame(wide_version, wide_table[:3], explain=True)
    expected = explain_with_shap(wide_version, wide_table[:3], [0] * 3)
    assert 0 < np.linalg.norm(arrays["explanation"] - expected) < 0.03 * np.linalg.norm(expected)
    np.testing.assert_allclose(arrays["explanation"].sum(axis=0), arrays["value"], atol=1e-12)


def test_explanation_depends_on_neither_the_batch_nor_the_column_order(wide_version, wide_table):
    explanations = score_frame(wide_version, wide_table[:40], explain=True)["explanation"]
    assert (explanations[:, 17] == score_frame(wide_version, wide_table[17:18], explain=True)["explanation"].T).all()
    reordered = score_frame(fit_model(wide_table.iloc[:, ::-1], "wide", target="y"), wide_table[:40], explain=True)
    np.testing.assert_allclose(reordered["explanation"][:0:-1], explanations[1:], atol=1e-5)


def test_baseline_is_near_the_mean_prediction(revenue_version):
    baseline = score_frame(revenue_version, REVENUE_TABLE[:1], explain=True)["explanation"][0, 0]
    assert baseline == pytest.approx(REVENUE_TABLE.revenue.mean(), abs=0.15 * REVENUE_TABLE.revenue.std())


@pytest.mark.parametrize("table", [FLOWERS, FLOWERS[::16], pd.concat([FLOWERS[::16]] * 20)], ids=len)
def test_background_holds_no_training_row(table):
    background = fit_model(table).background.rows
    assert not np.isclose(background[:, None], table[FEATURES].to_numpy()).all(axis=2).any()
