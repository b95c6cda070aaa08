from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from iris_service.models.folds import FoldPredictor
from iris_service.training.duplicates import compute_row_keys
from iris_service.training.promotion.decision import decide_promotion
from tests.support.data import FEATURES, FLOWERS, fit_model
from tests.support.mixed import (
    CHURN_TABLE,
    REVENUE_TABLE,
    create_customers,
    create_noise,
    create_rare_events,
    select_columns,
)

MEASUREMENTS = FLOWERS[FEATURES]
INCHES = FLOWERS.assign(**(MEASUREMENTS / 2.54))


def get_decision(candidate, live, promote="auto"):
    decision = decide_promotion(promote, candidate, live, 7)
    assert decision.promoted or "iris-service promote 7" in decision.reason
    return decision.promoted, decision.reason_code


def test_first_version_goes_live(tuned_version):
    assert get_decision(tuned_version, None) == (True, "first_version")


def test_always_and_never_override_the_comparison(tuned_version):
    assert get_decision(fit_model(INCHES), tuned_version, "always") == (True, "always")
    assert (
        get_decision(tuned_version, tuned_version, "never")
        == get_decision(tuned_version, None, "never")
        == (False, "never")
    )


def test_retrain_on_the_same_data_goes_live(tuned_version):
    assert get_decision(fit_model(FLOWERS, seed=5), tuned_version) == (True, "passed")


def test_retrain_on_more_data_goes_live():
    assert get_decision(fit_model(FLOWERS), fit_model(FLOWERS[::2])) == (True, "passed")


def test_swapped_labels_are_held(tuned_version):
    swapped = fit_model(FLOWERS.replace({"versicolor": "virginica", "virginica": "versicolor"}))
    assert swapped.metadata.metrics.network.test_accuracy > 0.9
    assert get_decision(swapped, tuned_version) == (False, "less_accurate")


def test_shuffled_labels_are_held(tuned_version):
    shuffled = fit_model(FLOWERS.assign(species=FLOWERS.species.sample(frac=1, random_state=0).to_numpy()))
    assert get_decision(shuffled, tuned_version) == (False, "no_better_than_guessing")


def test_majority_class_predictor_is_held_on_imbalanced_data():
    table = pd.concat([FLOWERS[:50]] * 10 + [FLOWERS[50:75]])
    candidate = fit_model(table, recipe="classic", epochs=5, neuron_steps=1)
    assert candidate.metadata.metrics.network.test_accuracy > 0.9
    assert get_decision(candidate, fit_model(table)) == (False, "no_better_than_guessing")


@pytest.mark.parametrize("live_recipe", ["auto", "tuned"])
def test_candidate_that_overfits_the_live_rows_is_held(live_recipe):
    rng = np.random.default_rng(0)
    labels = np.arange(2000) % 2
    table = pd.DataFrame(rng.normal(size=(2000, 30))).add_prefix("f").assign(label=labels)
    table["f0"] += 2.6 * labels
    candidate = fit_model(table, "a", recipe="classic", hidden=20, learning_rate=2, epochs=1000, neuron_steps=1)
    metrics = candidate.metadata.metrics
    assert metrics.network.train_accuracy > 0.99
    assert metrics.test.log_loss < metrics.baseline.log_loss
    assert get_decision(candidate, fit_model(table, "a", recipe=live_recipe)) == (False, "less_accurate")


def test_changed_units_are_held(tuned_version):
    assert get_decision(fit_model(FLOWERS, "a"), tuned_version) == (False, "features_changed")


def test_undeclared_unit_change_is_held(tuned_version):
    assert get_decision(fit_model(INCHES), tuned_version) == (False, "feature_shift")


def test_removed_class_is_held(tuned_version):
    assert get_decision(fit_model(FLOWERS[:100]), tuned_version) == (False, "classes_changed")


def test_one_epoch_fit_is_held(tuned_version):
    assert get_decision(fit_model(recipe="classic", epochs=1, neuron_steps=1), tuned_version) == (
        False,
        "no_better_than_guessing",
    )


def test_changed_features_are_held():
    assert get_decision(fit_model(FLOWERS.iloc[:, 1:], "a"), fit_model(FLOWERS, "a")) == (False, "features_changed")


def test_built_in_data_does_not_replace_user_data(tuned_version):
    assert get_decision(tuned_version, fit_model(FLOWERS[1:])) == (False, "built_in_data")
    assert get_decision(tuned_version, fit_model(FLOWERS)) == (True, "passed")


def test_candidate_is_held_if_the_live_version_is_corrupt(tuned_version):
    assert get_decision(tuned_version, 3) == (False, "live_damaged")


@pytest.mark.parametrize(
    ("table", "k", "expected"),
    [
        (MEASUREMENTS[::2], 3, (True, "passed")),
        (MEASUREMENTS / 2.54, 3, (False, "looser_clusters")),
        (MEASUREMENTS, 4, (False, "clusters_changed")),
        (FLOWERS, 3, (False, "classes_changed")),
    ],
    ids=["honest", "inches", "another k", "gains classes"],
)
def test_promotion_of_cluster_models(table, k, expected):
    assert get_decision(fit_model(table, "a", k=k), fit_model(MEASUREMENTS, "a", k=3)) == expected


def test_comparison_uses_no_row_that_a_version_was_fitted_on():
    """Both networks memorize their random labels, so any leak would show as a low loss."""
    table = pd.concat([create_noise(100)] * 3)
    settings = {"recipe": "classic", "hidden": 30, "learning_rate": 2, "epochs": 1500, "neuron_steps": 1}
    live, candidate = (fit_model(table, "a", seed=seed, test_fraction=0.5, **settings) for seed in (1, 2))
    comparison = decide_promotion("never", candidate, live, 2).comparison
    assert live.metadata.metrics.network.train_accuracy == 1
    assert min(comparison.live_rows.candidate, comparison.new_rows.live) > np.log(2)


@pytest.mark.parametrize("edits_column", [False, True])
def test_ensemble_scores_a_known_row_with_the_member_that_omits_it(churn_version, edits_column):
    held_out = churn_version.rows.held_out
    rows = held_out.test.rows.copy()
    rows[:, churn_version.schema.feature_names.index("age")] += edits_column
    is_known, folds = held_out.fitted.find_rows(compute_row_keys(churn_version.schema, rows, held_out.targets))
    predictor = FoldPredictor.create(churn_version.network, held_out.fitted.networks)
    predictions = predictor.predict(held_out.test.rows, folds)
    assert is_known.mean() > (0.8 if edits_column else 0.999)  # Half of the features do not identify every row.
    np.testing.assert_allclose(predictions[:, is_known], held_out.predictions[:, is_known], rtol=1e-9)


def test_version_compared_with_itself_has_its_own_test_loss(revenue_version):
    comparison = decide_promotion("auto", revenue_version, revenue_version, 2).comparison
    assert comparison.live_rows == comparison.new_rows
    assert comparison.live_rows.live == comparison.live_rows.candidate
    assert comparison.live_rows.live == pytest.approx(revenue_version.metadata.metrics.test.rmse)


@pytest.fixture(scope="module")
def rare_event_version():
    return fit_model(create_rare_events(), "a")


def test_rare_event_retrain_goes_live(rare_event_version):
    assert get_decision(fit_model(create_rare_events(seed=1), "a"), rare_event_version) == (True, "passed")


def test_small_sample_of_rare_events_is_held(rare_event_version):
    decision = decide_promotion("auto", fit_model(create_rare_events()[:250], "a"), rare_event_version, 2)
    losses = decision.comparison.live_rows
    assert decision.reason_code == "too_few_rows"
    assert (
        f"250 distinct rows against the live version's 3,000, and its log loss is {losses.candidate:.4g}"
        in decision.reason
    )


def test_repeated_subset_is_held_and_its_clean_retrain_goes_live(churn_version):
    repeated = fit_model(pd.concat([CHURN_TABLE[:120]] * 5), "churn")
    assert get_decision(repeated, churn_version) == (False, "too_few_rows")
    assert get_decision(churn_version, repeated) == (True, "passed")


def test_changed_rule_is_held_with_both_figures(churn_version):
    table = CHURN_TABLE.assign(churn=np.where(CHURN_TABLE.spend > 700, "Yes", "No"))
    decision = decide_promotion("auto", fit_model(table, "churn"), churn_version, 2)
    assert decision.reason_code == "less_accurate"
    assert "each version wins on its own rows" in decision.reason
    for losses in decision.comparison.live_rows, decision.comparison.new_rows:
        assert f"{losses.candidate:.4g} against {losses.live:.4g}" in decision.reason


@pytest.mark.parametrize("live_has_rows", [True, False])
def test_changed_unit_of_an_unimportant_feature_is_held(revenue_version, live_has_rows):
    candidate = fit_model(REVENUE_TABLE.assign(spend=REVENUE_TABLE.spend * 100), "revenue", target="revenue")
    decision = decide_promotion(
        "auto", candidate, revenue_version if live_has_rows else replace(revenue_version, rows=None), 2
    )
    assert (decision.reason_code, "'spend'" in decision.reason) == ("feature_shift", True)


def test_moderate_drift_of_a_feature_goes_live(revenue_version):
    table = select_columns(create_customers(seed=3), "revenue")
    candidate = fit_model(table.assign(spend=table.spend + 280), "revenue", target="revenue")
    assert get_decision(candidate, revenue_version) == (True, "passed")


@pytest.mark.parametrize("recipe", ["auto", "tuned"])
def test_retrains_on_a_table_of_few_distinct_rows_go_live(recipe):
    def create_table(seed):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame({"plan": rng.choice(list("xyz"), 2000), "member": rng.random(2000) < 0.3})
        return frame.assign(label=np.where(rng.logistic(size=2000) < (frame.plan == "x") - 2 * frame.member, "p", "q"))

    versions = [fit_model(create_table(seed // 2), "a", seed=seed, recipe=recipe) for seed in range(4)]
    for candidate, live in permutations(versions, 2):
        decision = decide_promotion("auto", candidate, live, 2)
        assert decision.promoted, decision.reason
        assert decision.comparison.live_rows.rows > 0.95 * len(live.rows.held_out.targets)
