import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from iris_service.models.artifact import deserialize_version, serialize_version
from tests.support.data import FLOWERS, fit_model


def create_frame(x, y):
    return pd.DataFrame(x).add_prefix("f").assign(label=y)


def test_kmeans_reaches_the_lowest_known_distortions():
    all_metrics = fit_model(k=[2, 3, 4, 5, 6]).metadata.metrics.kmeans.values()
    assert [round(metrics.distortion, 6) for metrics in all_metrics] == [
        152.347952,
        78.851441,
        57.228473,
        46.446182,
        39.039987,
    ]


def test_cluster_numbers_are_invariant_to_row_order(tuned_version):
    shuffled = fit_model(FLOWERS.sample(frac=1, random_state=0))
    assert shuffled.get_clusterer(3).parameters.centroids == pytest.approx(
        tuned_version.get_clusterer(3).parameters.centroids
    )


def test_model_is_invariant_to_column_order():
    rows = FLOWERS.iloc[:, :4].to_numpy()
    forward, backward = (fit_model(table, "a", recipe="tuned") for table in (FLOWERS, FLOWERS.iloc[:, ::-1]))
    assert forward.metadata.metrics == backward.metadata.metrics
    for name, estimator in forward.estimators.items():
        for actual, expected in zip(
            estimator.predict(rows).values(), backward.estimators[name].predict(rows[:, ::-1]).values(), strict=True
        ):
            assert actual == pytest.approx(expected)


def test_test_rows_are_stratified_and_held_out(tuned_version):
    assert [sum(row) for row in tuned_version.metadata.metrics.network.confusion] == [10, 10, 11]
    assert {102, 143} <= set(tuned_version.rows.held_out.test.numbers)  # They are equal.
    perturbed = FLOWERS.copy()
    perturbed.iloc[tuned_version.rows.held_out.test.numbers - 1, :4] += 20
    assert (
        fit_model(perturbed).estimators["network"].curve.values == tuned_version.estimators["network"].curve.values
    ).all()


@pytest.mark.parametrize("name", ["wine", "breast_cancer", "digits"])
@pytest.mark.parametrize("recipe", ["auto", "tuned"])
def test_held_out_accuracy_and_outlier_rate(name, recipe):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    is_held_out = np.arange(len(y)) % 3 == 0
    outputs = (
        fit_model(create_frame(x[~is_held_out], y[~is_held_out]), name, recipe=recipe)
        .get_predictor("network")
        .predict(x[is_held_out])
    )
    assert (outputs["label"] == y[is_held_out]).mean() > 0.95
    assert outputs["unusual"].mean() <= 0.02


def test_hidden_layer_widens_for_a_complex_boundary():
    x = np.random.default_rng(0).uniform(0, 4, (2000, 2))
    metrics = fit_model(
        create_frame(x, np.floor(x).sum(axis=1).astype(int) % 2), "board", recipe="tuned"
    ).metadata.metrics.network
    assert metrics.hidden > 6
    assert metrics.test_accuracy > 0.85


@pytest.mark.parametrize(
    ("rows", "features", "scale"), [(6, 1, 1), (9, 3, 1e90), (12, 200, 1), (300, 5, 1e-30), (60, 999, 1)]
)
@pytest.mark.parametrize("recipe", ["auto", "tuned"])
def test_tiny_classes_wide_tables_constant_columns_and_extreme_scales(rows, features, scale, recipe):
    y = np.arange(rows) % 2
    x = np.c_[np.random.default_rng(0).normal(size=(rows, features)) + 20 * y[:, None], np.full(rows, 0.1)] * scale
    version = deserialize_version(serialize_version(fit_model(create_frame(x, y), "extreme", recipe=recipe)))
    for predict in version.get_predictor("network").predict, version.get_clusterer().predict:
        assert not predict(x)["unusual"].any()
        assert predict(x + 1000 * scale)["unusual"].all()
    assert (version.get_predictor("network").predict(x)["label"] == y).all()


def test_outliers_depend_on_the_estimator(tuned_version):
    rows = np.array([[5.1, 3.5, 1.4, 0.2], [3.5, 1.4, 0.2, 5.1], [6.3, 2.9, 5.6, 1.8]])
    assert tuned_version.get_predictor("network").predict(rows)["unusual"].tolist() == [False, True, False]
    assert tuned_version.get_predictor("neuron").predict(rows)["unusual"].tolist() == [True, True, False]


def test_archive_size_is_bounded_for_a_large_table():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=60_000)
    version = fit_model(create_frame(rng.normal(size=(len(y), 4)) + 3 * y[:, None], y), "large", recipe="tuned")
    assert len(serialize_version(version)) < 50_000
    assert len(serialize_version(version, with_rows=True)) < 1_000_000
    assert version.metadata.metrics.network.test_accuracy > 0.99


def test_plot_features_are_the_most_discriminative_pair():
    x = np.random.default_rng(0).normal(size=(300, 6))
    y = np.arange(300) % 3
    x[:, 1] += 5 * (y == 1)
    x[:, 4] += 5 * (y == 2)
    assert set(fit_model(create_frame(x, y), "plane").metadata.plane) == {"f1", "f4"}
