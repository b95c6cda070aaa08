"""network_r.json holds R's own values, at full precision."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit, log_softmax

from iris_service.core.errors import InvalidInputError
from iris_service.training.r_random import RRandomGenerator
from tests.support.data import fit_model

R = json.loads(Path(__file__).with_name("network_r.json").read_text())


def convert_curve(curve):
    return dict(zip(curve.steps.tolist(), curve.values.tolist(), strict=True))


def test_random_generator_matches_r():
    assert RRandomGenerator(123).sample_indices(150, 120) == R["train_rows"]
    generator = RRandomGenerator(123)
    assert generator.sample_normal(6, 4, 0.1) == pytest.approx(np.array(R["initial_W1"]), abs=1e-16)
    assert generator.sample_normal(3, 6, 0.1) == pytest.approx(np.array(R["initial_W2"]), abs=1e-16)


def test_random_generator_matches_r_for_other_seeds():
    """As R 4.2.2 prints them."""
    assert RRandomGenerator(42).sample_normal(3, 1, 1).ravel() == pytest.approx([1.37095845, -0.56469817, 0.36312841])
    assert [index + 1 for index in RRandomGenerator(1).sample_indices(10, 10)] == [9, 4, 7, 1, 2, 5, 3, 10, 6, 8]
    assert [index + 1 for index in RRandomGenerator(2027).sample_indices(70_000, 4)] == [24982, 59883, 47186, 58582]


def test_network_matches_r(classic_version):
    network, metrics = classic_version.estimators["network"], classic_version.metadata.metrics.network
    assert classic_version.scaler.scale == pytest.approx(R["scaler_sd"], abs=1e-14)
    for name in "W1", "b1", "W2", "b2":
        assert getattr(network.parameters, name.lower()) == pytest.approx(np.array(R[name]), abs=1e-11)
    losses = convert_curve(network.curve)
    assert {epoch: losses[int(epoch)] for epoch in R["loss_by_epoch"]} == pytest.approx(R["loss_by_epoch"], abs=1e-13)
    assert classic_version.rows.held_out.test_probabilities == pytest.approx(
        np.array(R["test_probabilities"]), abs=1e-12
    )
    assert (round(metrics.loss, 6), metrics.train_accuracy, round(metrics.test_accuracy, 4)) == (
        0.076275,
        0.975,
        0.9667,
    )
    assert metrics.confusion == [[10, 0, 0], [0, 14, 1], [0, 0, 5]]


def test_kmeans_gives_the_published_figures(classic_version):
    two_clusters, three_clusters = (
        classic_version.get_clusterer(2).curve.values,
        classic_version.get_clusterer(3).curve.values,
    )
    assert two_clusters == pytest.approx([426.31, 232.319676, 173.534576, 154.338777, 152.513167, 152.347952], abs=1e-6)
    assert (len(three_clusters), *three_clusters[[0, 1, -1]].round(6)) == (9, 239.71, 83.815079, 78.855666)
    assert [metrics.sizes for metrics in classic_version.metadata.metrics.kmeans.values()] == [[50, 61, 39], [53, 97]]


def test_neuron_gives_the_published_figures(classic_version):
    mse_by_step, neuron = (
        convert_curve(classic_version.estimators["neuron"].curve),
        classic_version.estimators["neuron"].parameters,
    )
    expected = {0: 0.227165, 1: 0.226421, 2: 0.225858, 3: 0.225418, 10_000: 0.039186, 100_000: 0.024951}
    assert {step: round(mse_by_step[step], 6) for step in expected} == expected
    assert [*neuron.weights, *neuron.bias] == pytest.approx(
        [-3.933747, -4.303962, 6.0588, 7.785869, -5.832935], abs=1e-6
    )
    assert classic_version.metadata.metrics.neuron.accuracy == 0.97


def test_settings_apply_to_gradient_descent():
    """One step, computed here from R's initial weights by finite differences."""
    version = fit_model(recipe="classic", seed=7, hidden=2, epochs=1, learning_rate=0.3, neuron_steps=1)
    rows, generator = RRandomGenerator(7).sample_indices(150, 120), RRandomGenerator(7)
    x = version.rows.sample.rows
    x, labels = ((x - x.mean(0)) / x.std(0, ddof=1))[rows], version.rows.sample.labels[rows]
    w1, w2 = generator.sample_normal(2, 4, 0.1), generator.sample_normal(3, 2, 0.1)

    def compute_loss(flat_weights):
        return -log_softmax(expit(x @ flat_weights.reshape(2, 4).T) @ w2.T, axis=1)[range(120), labels].mean()

    expected = w1.ravel() - 0.3 * approx_fprime(w1.ravel(), compute_loss)
    assert version.estimators["network"].parameters.w1.ravel() == pytest.approx(expected, abs=1e-7)


def test_divergence_is_rejected():
    with pytest.raises(InvalidInputError, match=r"diverged.*learning_rate"):
        fit_model(recipe="classic", learning_rate=1e5, epochs=50)
