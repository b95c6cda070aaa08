"""The auto recipe: its gradients, its accuracy beside scikit-learn's boosting, and its determinism."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from iris_service.core.errors import ApplicationError
from iris_service.models.artifact import serialize_version
from iris_service.models.embedding_table import EmbeddingTable
from iris_service.training.ensemble.basis import fit_basis
from iris_service.training.ensemble.hyperparameters import Hyperparameters
from iris_service.training.ensemble.objectives import CrossEntropy, SquaredError
from iris_service.training.ensemble.parameters import Parameters, fold_basis_means
from tests.support.data import FLOWERS, decode_frame, fit_model, predict_frame
from tests.support.mixed import CHURN_TABLE, CUSTOMERS, MIXED_TYPES, create_customers

ROW_COUNT = 7
NEW_CUSTOMERS = create_customers(2000, seed=1)


def create_parameters(column_count, category_count, output_count, rng):
    sizes = Hyperparameters(member_count=3, width=4, depth=2, bin_count=3, batch_size=ROW_COUNT, step_count=1)
    shapes = Parameters.initialize(sizes, column_count, category_count, 3 * category_count, np.zeros(output_count), rng)
    basis = rng.normal(size=(column_count, 5, ROW_COUNT))
    slots = rng.integers(3, size=(category_count, ROW_COUNT)) + 3 * np.arange(category_count)[:, None]
    return shapes, rng.normal(0, 0.4, len(shapes.flatten(np.float64))), basis, slots


def create_cross_entropy():
    labels = np.arange(ROW_COUNT) % 3

    def compute_loss(outputs):
        probabilities = np.exp(outputs) / np.exp(outputs).sum(axis=1, keepdims=True)
        return sum(metrics.log_loss(labels, member.T, normalize=False) for member in probabilities)

    return CrossEntropy(labels), compute_loss


def create_squared_error():
    targets = np.linspace(-1, 2, ROW_COUNT)
    standardized = (targets - targets.mean()) / targets.std()
    return SquaredError(targets), lambda outputs: ((outputs - standardized) ** 2).sum() / 2


def create_poisson_deviance():
    targets = np.array([1, 1, 2, 1, 0, 3, 30.0])
    objective = SquaredError(targets)
    assert objective.scale.is_logarithmic

    def compute_loss(outputs):
        deviances = (metrics.mean_poisson_deviance(targets, targets.mean() * np.exp(member[0])) for member in outputs)
        return sum(deviances) * ROW_COUNT / 2 / targets.std()

    return objective, compute_loss


@pytest.mark.parametrize("create_objective", [create_cross_entropy, create_squared_error, create_poisson_deviance])
@pytest.mark.parametrize(("column_count", "category_count"), [(2, 2), (1, 0), (0, 1)])
def test_gradients_agree_with_finite_differences(create_objective, column_count, category_count):
    objective, compute_loss = create_objective()
    rng = np.random.default_rng(0)
    shapes, vector, basis, slots = create_parameters(column_count, category_count, len(objective.initial_outputs), rng)

    def compute_activations(vector):
        return shapes.create_views(vector).apply_gates().compute_activations(basis, slots)

    gradient, activations = np.zeros_like(vector), compute_activations(vector)
    errors = objective.compute_errors(activations.outputs, np.arange(ROW_COUNT))
    shapes.create_views(vector).backpropagate(basis, slots, activations, errors, shapes.create_views(gradient))
    expected = approx_fprime(vector, lambda vector: compute_loss(compute_activations(vector).outputs), 1e-7)
    assert gradient == pytest.approx(expected, rel=1e-4, abs=1e-5)


def test_folding_the_basis_means_preserves_the_outputs():
    rng = np.random.default_rng(0)
    shapes, vector, basis, slots = create_parameters(2, 1, 3, rng)
    ensemble, means = shapes.create_views(vector).apply_gates(), rng.normal(size=(2, 5, 1))
    expected = ensemble.compute_activations(basis - means, slots).outputs
    assert fold_basis_means(ensemble, means).compute_activations(basis, slots).outputs == pytest.approx(expected)


def encode_for_boosting(frame):
    return (
        frame[list(MIXED_TYPES)]
        .assign(joined=frame.joined.dt.day_of_week)
        .astype({"plan": "category", "zip": "category"})
    )


def test_classifier_beats_gradient_boosting_and_reports_an_honest_loss(churn_version):
    outputs = predict_frame(churn_version, NEW_CUSTOMERS)
    loss = metrics.log_loss(NEW_CUSTOMERS.churn, outputs["probabilities"].T)
    peer = HistGradientBoostingClassifier().fit(encode_for_boosting(CUSTOMERS), CUSTOMERS.churn)
    assert loss < metrics.log_loss(NEW_CUSTOMERS.churn, peer.predict_proba(encode_for_boosting(NEW_CUSTOMERS)))
    assert churn_version.metadata.metrics.test.log_loss == pytest.approx(loss, abs=0.08)  # 3 standard errors.
    assert outputs["unusual"].mean() <= 0.01


def test_regressor_beats_gradient_boosting_and_its_metrics_match_scikit_learn(revenue_version):
    outputs = predict_frame(revenue_version, NEW_CUSTOMERS)
    peer = HistGradientBoostingRegressor().fit(encode_for_boosting(CUSTOMERS), CUSTOMERS.revenue)
    peer_rmse = metrics.root_mean_squared_error(NEW_CUSTOMERS.revenue, peer.predict(encode_for_boosting(NEW_CUSTOMERS)))
    assert metrics.root_mean_squared_error(NEW_CUSTOMERS.revenue, outputs["value"]) < peer_rmse
    assert outputs["unusual"].mean() <= 0.01

    held_out, scores = revenue_version.rows.held_out, revenue_version.metadata.metrics.test
    assert held_out.test_targets.tolist() == CUSTOMERS.revenue.tolist()
    references = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    expected = [reference(held_out.test_targets, held_out.test_values) for reference in references]
    assert [scores.rmse, scores.mae, scores.r2] == pytest.approx(expected)


def test_random_labels_score_no_better_than_the_baseline():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 30))).add_prefix("f").assign(label=rng.integers(2, size=400))
    scores = fit_model(table, "noise").metadata.metrics
    assert scores.test.log_loss == pytest.approx(scores.baseline.log_loss, abs=0.03)


def test_same_seed_gives_the_same_archive_and_another_seed_does_not(churn_version):
    def serialize(version):
        return serialize_version(version.replace_metadata(created="", settings={}))

    assert serialize(fit_model(CHURN_TABLE, "churn")) == serialize(churn_version)
    assert serialize(fit_model(CHURN_TABLE, "churn", seed=1)) != serialize(churn_version)


@pytest.mark.parametrize("settings", [{}, {"recipe": "tuned"}])
def test_predictions_are_invariant_to_column_order(settings):
    forward, backward = (fit_model(table[:200], "a", **settings) for table in (CHURN_TABLE, CHURN_TABLE.iloc[:, ::-1]))
    for name in forward.estimators:
        expected = predict_frame(forward, CUSTOMERS, name)
        for output_name, actual in predict_frame(backward, CUSTOMERS, name).items():
            assert actual == pytest.approx(expected[output_name], rel=1e-9)


@pytest.mark.parametrize("fixture_name", ["churn_version", "revenue_version"])
def test_prediction_is_batch_invariant(request, fixture_name):
    version = request.getfixturevalue(fixture_name)
    rows = decode_frame(version, NEW_CUSTOMERS)
    for estimator in version.estimators.values():
        batch_outputs = estimator.predict(rows)
        for start, size in [(0, 1), (1999, 1), (17, 3), (400, 33), (3, 1500)]:
            for name, actual in estimator.predict(rows[start : start + size]).items():
                assert (actual == batch_outputs[name][..., start : start + size]).all()


def test_sharp_threshold_among_noise_columns_is_learned():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(size=(3000, 8))).add_prefix("f")
    frame["label"] = (frame.f0 > 2.1) & (frame.f1 < 1.7)
    assert fit_model(frame, "rule").metadata.metrics.test.accuracy > 0.99


def test_skewed_target_gets_positive_predictions_with_a_small_relative_error():
    x = np.random.default_rng(0).uniform(0, 6, 1500)
    version = fit_model(pd.DataFrame({"x": x, "price": np.exp(x)}), "skewed", target="price")
    points = pd.DataFrame({"x": [-1e100, 1, 3, 5, 1e100]})
    values = predict_frame(version, points)["value"]
    assert values[1:4] == pytest.approx(np.exp([1, 3, 5]), rel=0.1)
    assert ((values >= 0) & np.isfinite(values)).all()


def test_table_of_only_categories():
    frame = pd.DataFrame({"left": ["a", "b"] * 50, "right": ["c", "c", "d", "d"] * 25})
    frame["label"] = np.where((frame.left == "a") == (frame.right == "c"), "same", "other")
    version = fit_model(frame, "xor")
    outputs = predict_frame(version, frame)
    assert np.take(version.schema.classes, outputs["label"]).tolist() == frame.label.tolist()
    assert not outputs["unusual"].any()
    assert predict_frame(version, frame[:1].assign(left="z"))["unusual"].all()


def test_category_whose_values_are_all_rare():
    frame = FLOWERS.assign(tag=[f"t{index}" for index in range(150)])
    version = fit_model(frame, "a", types="tag=category")
    assert version.schema.features[4].categories == ()
    assert predict_frame(version, frame)["unusual"].mean() < 0.02


def test_clusters_follow_categories_and_tolerate_missing_cells():
    rng = np.random.default_rng(0)
    groups = np.arange(300) % 3
    frame = pd.DataFrame({name: np.take(["p", "q", "r"], groups) for name in ("shape", "colour", "finish")})
    frame["size"] = np.where(rng.random(300) < 0.1, np.nan, rng.normal(size=300))
    version = fit_model(frame, "segments", task="cluster")
    assert metrics.adjusted_rand_score(groups, predict_frame(version, frame, "kmeans.3")["cluster"]) == 1


@pytest.mark.parametrize(
    ("model", "settings", "recipe", "estimator_name"),
    [("iris", {}, "tuned", "network"), ("a", {}, "auto", "ensemble"), ("a", {"hidden": 5}, "tuned", "network")],
)
def test_default_recipe(model, settings, recipe, estimator_name):
    version = fit_model(FLOWERS, model, **settings)
    assert (version.metadata.settings["recipe"], next(iter(version.estimators))) == (recipe, estimator_name)


def test_test_fraction_limits_the_rows_that_are_reported():
    confusion = fit_model(FLOWERS, "a", test_fraction=0.4).metadata.metrics.network.confusion
    assert [sum(row) for row in confusion] == [20, 20, 21]  # One row and its copy.


def test_default_k_never_fails_a_classifier():
    frame = pd.DataFrame({"flag": np.arange(30) % 3 // 2, "label": list("abc") * 10})
    assert list(fit_model(frame, "few").metadata.metrics.kmeans) == [2]


def test_regression_rejects_the_classification_recipes():
    with pytest.raises(ApplicationError, match="tuned recipe only fits classes"):
        fit_model(FLOWERS, "a", target="petal_width", recipe="tuned")


def test_embedding_table_equals_the_product_with_the_whole_basis():
    rng = np.random.default_rng(0)
    columns = np.array(
        [
            rng.lognormal(0, 5, 300),
            rng.integers(3, size=300),
            rng.choice([-1, 0, 1e-17, 2e-17, 1], 300),  # Values closer than the narrowest bin.
            np.ones(300),
            np.full(300, np.nan),
        ]
    )
    basis = fit_basis(columns, bin_count=16)
    columns = np.hstack([columns, rng.normal(size=(5, 100)), np.tile([np.nan, -1e99, 1e99], (5, 1))])
    scaled, slots = basis.scale_columns(columns), rng.integers(4, size=(1, 403))
    number_embeddings, category_embeddings = rng.normal(size=(5, 2, 3, 18)), rng.normal(size=(4, 2, 3))

    numbers = np.einsum("cdmb,cbr->mcdr", number_embeddings, basis.expand_columns(scaled)).reshape(3, 10, 403)
    expected = np.concatenate([numbers, category_embeddings[slots[0]].T], axis=1)
    actual = EmbeddingTable(basis, number_embeddings, category_embeddings).embed_rows(scaled, slots)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-13)
