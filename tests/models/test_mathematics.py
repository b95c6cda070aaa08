import numpy as np
import pandas as pd
import pytest
from scipy import special
from scipy.optimize import approx_fprime
from sklearn.cluster import KMeans as ReferenceKMeans
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from iris_service.core.errors import InvalidInputError
from iris_service.models.kmeans import KMeans
from iris_service.models.network import Network
from iris_service.models.neuron import Neuron
from iris_service.models.numerics import append_ones, sigmoid, softmax
from iris_service.models.scaler import Scaler
from iris_service.training.lloyd import KMeansSolver
from iris_service.training.losses import NetworkLoss, compute_neuron_gradient, compute_neuron_loss
from tests.support.data import FLOWERS, fit_model


@pytest.mark.parametrize(("features", "hidden", "classes", "rows"), [(1, 1, 2, 5), (4, 6, 3, 40), (3, 40, 5, 3001)])
def test_backpropagation_agrees_with_finite_differences(features, hidden, classes, rows):
    rng = np.random.default_rng(0)
    shapes = (hidden, features), hidden, (classes, hidden), classes
    network = Network(*(rng.normal(size=shape) for shape in shapes))
    x, labels = rng.normal(size=(features, rows)), np.arange(rows) % classes
    loss = NetworkLoss(network, x, labels)
    assert loss.evaluate() == pytest.approx(log_loss(labels, network.compute_probabilities(x).T))
    gradient = loss.gradient.copy()

    def evaluate_loss(weights):
        loss.weights[:] = weights
        return loss.evaluate()

    assert gradient == pytest.approx(approx_fprime(loss.weights.copy(), evaluate_loss, 1e-7), abs=1e-6)


def test_neuron_gradient_agrees_with_finite_differences():
    rng = np.random.default_rng(0)
    weights, x, targets = rng.normal(size=4), append_ones(rng.normal(size=(3, 30))), rng.integers(2, size=30)
    expected = approx_fprime(weights, compute_neuron_loss, 1e-7, x, targets)
    assert compute_neuron_gradient(weights, x, targets) == pytest.approx(expected, abs=1e-5)


def test_mse_of_the_published_weights():
    neuron = Neuron(np.array([-2.98924, -7.09957, 5.94623, 11.00846]), np.array([-9.1223]))
    x = FLOWERS.iloc[50:, :4].to_numpy().T
    assert neuron.compute_mse(x, np.repeat([0.0, 1.0], 50)) == pytest.approx(0.0284917, abs=1e-7)


def test_activations_do_not_overflow():
    assert sigmoid(np.array([-1e300, 0, 1e300])) == pytest.approx([0, 0.5, 1], abs=1e-300)
    assert softmax(np.array([[1e300], [-1e300]])).tolist() == [[1], [0]]


def test_scaler_uses_sample_deviation_and_unit_scale_for_constants():
    x = np.array([[1, 2, 6.0], [0.1, 0.1, 0.1]])
    scaler = Scaler.fit(x)
    assert scaler.scale[1] == 1
    assert scaler.transform(x) == pytest.approx(StandardScaler().fit_transform(x.T).T * np.sqrt(2 / 3))


@pytest.mark.parametrize(("rows", "features", "k"), [(50, 1, 2), (300, 4, 5), (50_000, 7, 9)])
def test_kmeans_agrees_with_scikit_learn_from_the_same_centroids(rows, features, k):
    data = np.random.default_rng(1).normal(size=(rows, features))
    expected = ReferenceKMeans(k, init=data[:k], n_init=1, tol=0, max_iter=1000).fit(data)
    history = KMeansSolver(data.T).run_lloyd(data[:k], max_iterations=1000)
    assert history.centroids[-1] == pytest.approx(expected.cluster_centers_)
    assert history.distortions[-1] == pytest.approx(expected.inertia_)
    assert (KMeans(history.centroids[-1], np.ones(features)).assign_clusters(data.T) == expected.labels_).all()


def test_empty_cluster_moves_to_the_farthest_row():
    history = KMeansSolver(np.array([[0, 1, 2, 50.0]])).run_lloyd(np.array([[1.0], [1.0], [-99.0]]))
    assert len(set(history.centroids[-1].ravel())) == 3
    assert history.distortions[-1] == pytest.approx(0.5)


def test_tie_is_assigned_to_the_first_centroid():
    history = KMeansSolver(np.array([[-1, 0, 1.0]])).run_lloyd(np.array([[-1.0], [1.0]]))
    assert history.centroids[-1].tolist() == [[-0.5], [1]]


def test_large_offset_loses_no_precision():
    x = np.array([[0, 0.5, 3, 3.5]]) + 1e12
    history = KMeansSolver(x).run_lloyd(x.T[:2])
    assert history.distortions[-1] == pytest.approx(0.25)
    assert KMeans(history.centroids[-1], np.ones(1)).assign_clusters(x).tolist() == [0, 0, 1, 1]


def test_fewer_distinct_rows_than_k_is_rejected():
    with pytest.raises(InvalidInputError, match="needs 10 distinct rows, but the table has 9"):
        fit_model(pd.DataFrame({"x": np.arange(17) % 9}), "few", k=10)


ESTIMATOR_NAMES = ["network", "neuron", "kmeans.5"]


@pytest.fixture(
    scope="module", params=[(4, "tuned"), (37, "tuned"), (100, "tuned"), (4, "auto"), (37, "auto")], ids=str
)
def extreme_scale_version(request):
    """Features whose spreads run from 1e-40 to 1e40. The widest gets the diagonal envelope."""
    feature_count, recipe = request.param
    labels = np.arange(200) % 5
    x = np.random.default_rng(0).normal(labels[:, None], size=(200, feature_count))
    return fit_model(
        pd.DataFrame(x * np.logspace(-40, 40, feature_count)).add_prefix("f").assign(label=labels),
        "extreme",
        recipe=recipe,
    )


@pytest.mark.parametrize("estimator_name", ESTIMATOR_NAMES)
def test_extreme_rows_have_finite_outputs_and_are_unusual(extreme_scale_version, estimator_name):
    outputs = extreme_scale_version.estimators.get(estimator_name, extreme_scale_version.network).predict(
        np.random.default_rng(0).choice([-1e100, 1e100], (50, len(extreme_scale_version.scaler.mean)))
    )
    assert all(np.isfinite(array).all() for array in outputs.values())
    assert outputs["unusual"].all()


@pytest.mark.parametrize("estimator_name", ESTIMATOR_NAMES)
def test_prediction_is_batch_invariant(extreme_scale_version, estimator_name):
    rows = np.random.default_rng(0).normal(
        extreme_scale_version.scaler.mean,
        extreme_scale_version.scaler.scale,
        (9001, len(extreme_scale_version.scaler.mean)),
    )
    predict = extreme_scale_version.estimators.get(estimator_name, extreme_scale_version.network).predict
    batch_outputs = predict(rows)
    for start, size in [(0, 1), (9000, 1), (17, 3), (4000, 33), (3, 5000)]:
        for actual, expected in zip(predict(rows[start : start + size]).values(), batch_outputs.values(), strict=True):
            assert (actual == expected[..., start : start + size]).all()


@pytest.mark.parametrize(("class_count", "deviation"), [(3, 1), (3, 1000), (40, 1)])
def test_fused_network_matches_scipy(class_count, deviation):
    rng = np.random.default_rng(0)
    w1, b1, x, scale = rng.normal(size=(5, 4)), rng.normal(size=5), rng.normal(size=(4, 9)), rng.uniform(1, 9, 4)
    w2, b2 = rng.normal(0, deviation, (class_count, 5)), rng.normal(size=class_count)
    expected = special.softmax(w2 @ special.expit(w1 @ (x / scale[:, None]) + b1[:, None]) + b2[:, None], axis=0)
    actual = Network(w1, b1, w2, b2).fuse_layers(scale).compute_probabilities(append_ones(x))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)
