"""The published figures, against scikit-learn on the version's own test predictions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference
from sklearn.dummy import DummyClassifier
from sklearn.inspection import permutation_importance

from iris_service.models.folds import FoldPredictor
from iris_service.training.evaluation.metrics import compute_ranking_curves
from tests.support.data import FLOWERS, fit_model
from tests.support.mixed import CHURN_TABLE


def assert_class_scores(version, predicted_labels):
    scores, held_out = version.metadata.metrics.test, version.rows.held_out
    labels = held_out.test.labels
    precisions, recalls, _, row_counts = reference.precision_recall_fscore_support(
        labels, predicted_labels, average=None
    )
    assert scores.log_loss == pytest.approx(reference.log_loss(labels, held_out.test_probabilities))
    assert scores.accuracy == pytest.approx(reference.accuracy_score(labels, predicted_labels))
    actual = [(entry.precision, entry.recall, entry.rows) for entry in scores.classes.values()]
    np.testing.assert_allclose(actual, np.c_[precisions, recalls, row_counts])
    assert version.metadata.metrics.network.confusion == reference.confusion_matrix(labels, predicted_labels).tolist()


@pytest.mark.parametrize("settings", [{}, {"threshold": 0.25, "positive_class": "yes"}])
def test_scores_of_two_classes(settings):
    version = fit_model(CHURN_TABLE, "churn", **settings)
    metrics, held_out = version.metadata.metrics, version.rows.held_out
    positive_class = "Yes" if settings else CHURN_TABLE.churn.value_counts().idxmin()
    index = version.schema.classes.index(positive_class)
    is_positive, scores = held_out.test.labels == index, held_out.test_probabilities[:, index]
    assert version.metadata.data.positive_class == positive_class
    assert_class_scores(version, np.where(scores >= settings.get("threshold", 0.5), index, 1 - index))
    assert metrics.test.roc_auc == pytest.approx(reference.roc_auc_score(is_positive, scores))
    assert metrics.test.average_precision == pytest.approx(reference.average_precision_score(is_positive, scores))
    assert settings.get("threshold", 0.5) in [row.threshold for row in metrics.thresholds]
    for row in metrics.thresholds:
        is_predicted = scores >= row.threshold
        expected = reference.precision_recall_fscore_support(is_positive, is_predicted, average="binary")[:2]
        assert (row.precision, row.recall, row.positive_rate) == pytest.approx((*expected, is_predicted.mean()))

    dummy = DummyClassifier().fit(is_positive, is_positive)
    assert metrics.baseline.accuracy == pytest.approx(dummy.score(is_positive, is_positive))
    assert metrics.baseline.log_loss == pytest.approx(reference.log_loss(is_positive, dummy.predict_proba(is_positive)))


def test_scores_of_three_classes():
    version = fit_model(FLOWERS[["sepal_length", "sepal_width", "species"]], "sepals")
    metrics, held_out = version.metadata.metrics, version.rows.held_out
    labels, probabilities = held_out.test.labels, held_out.test_probabilities
    assert_class_scores(version, probabilities.argmax(axis=1))
    assert metrics.test.roc_auc == pytest.approx(reference.roc_auc_score(labels, probabilities, multi_class="ovr"))
    assert metrics.test.average_precision == pytest.approx(reference.average_precision_score(labels, probabilities))
    assert metrics.thresholds == []


def test_scores_of_a_regression(revenue_version):
    metrics, held_out = revenue_version.metadata.metrics, revenue_version.rows.held_out
    targets = held_out.test_targets
    functions = reference.root_mean_squared_error, reference.mean_absolute_error, reference.r2_score
    for scores, values in (metrics.test, held_out.test_values), (metrics.baseline, np.full(600, targets.mean())):
        expected = [function(targets, values) for function in functions]
        assert [scores.rmse, scores.mae, scores.r2] == pytest.approx(expected, abs=1e-9)


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.integers(1, 9)), min_size=1, max_size=30))
def test_ranking_curves_with_ties_and_weights(rows):
    scores, is_positive, weights = map(np.array, zip(*rows, strict=True))
    curves = compute_ranking_curves(scores / 5, is_positive, weights)
    if len(set(is_positive)) == 1:
        assert curves is None
    else:
        assert curves.roc_auc == pytest.approx(reference.roc_auc_score(is_positive, scores, sample_weight=weights))
        expected = reference.average_precision_score(is_positive, scores, sample_weight=weights)
        assert curves.average_precision == pytest.approx(expected)


def test_importance_agrees_with_scikit_learn():
    version = fit_model(FLOWERS, "flowers", recipe="tuned", test_fraction=0.5)
    held_out = version.rows.held_out
    (network,) = FoldPredictor.create(version.network, held_out.fitted.networks).estimators
    expected = permutation_importance(
        DummyClassifier(),
        held_out.test.rows,
        held_out.test.labels,
        scoring=lambda _, rows, labels: -reference.log_loss(labels, network.predict_target(rows).T),
        n_repeats=40,
        random_state=0,
    ).importances_mean
    importance = version.metadata.metrics.importance
    assert [importance[name] for name in version.schema.feature_names] == pytest.approx(expected, rel=0.15, abs=0.02)
    assert list(importance.values()) == sorted(importance.values(), reverse=True)


def test_importance_is_by_the_users_columns(revenue_version):
    importance = revenue_version.metadata.metrics.importance
    assert set(list(importance)[:4]) == {"age", "plan", "member", "joined"}
    assert max(abs(importance["spend"]), abs(importance["zip"])) < 0.02 * importance["age"]
