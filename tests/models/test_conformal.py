import numpy as np
import pandas as pd
import pytest
from mapie.classification import SplitConformalClassifier
from sklearn.base import BaseEstimator, ClassifierMixin

from iris_service.core.errors import InvalidInputError
from tests.support.data import fit_model, score_frame
from tests.support.mixed import CHURN_TABLE, create_customers


class PassThroughClassifier(ClassifierMixin, BaseEstimator):
    """Its input is already the probabilities."""

    classes_ = np.arange(2)

    def fit(self, probabilities, labels):
        return self

    def predict_proba(self, probabilities):
        return probabilities

    def predict(self, probabilities):
        return probabilities.argmax(axis=1)


def create_orders(row_count, seed):
    """The noise grows with `size`, and is larger in one `region`. Neither affects the mean."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=row_count), "size": rng.uniform(0, 1, row_count)})
    frame["region"] = rng.choice(["north", "south"], row_count)
    deviations = (0.3 + 2 * frame["size"]) * np.where(frame.region == "north", 3, 1)
    return frame.assign(y=5 * frame.x + rng.normal(0, deviations))


@pytest.mark.parametrize("coverage", [0.9, 0.95, 0.99])
def test_sets_cover_new_rows_and_equal_mapies(churn_version, coverage):
    frame, held_out = create_customers(3000, seed=5), churn_version.rows.held_out
    arrays = score_frame(churn_version, frame, coverage=coverage)
    is_member = (arrays["prediction_set"].T[:, :, None] == np.arange(2)).any(axis=1)
    assert is_member[np.arange(len(frame)), (frame.churn == "Yes").to_numpy(int)].mean() >= coverage - 0.02

    peer = SplitConformalClassifier(PassThroughClassifier(), coverage)
    peer.conformalize(held_out.test_probabilities, held_out.test.labels)
    expected = peer.predict_set(arrays["probabilities"].T)[1][:, :, 0]
    assert (is_member <= expected).all()  # MAPIE rounds the rank up once more.
    assert (is_member == expected).mean() > 0.98


def test_intervals_cover_new_rows_and_widen_with_the_errors():
    version, frame = fit_model(create_orders(3000, seed=0), "orders", target="y"), create_orders(4000, seed=1)
    arrays = score_frame(version, frame, coverage=0.9)
    low, high = arrays["interval"]
    frame = frame.assign(width=high - low, is_covered=(low <= frame.y) & (frame.y <= high))
    groups = frame.groupby(["region", frame["size"] > 0.5])
    assert frame.is_covered.mean() == pytest.approx(0.9, abs=0.02)
    assert groups.is_covered.mean().min() > 0.85
    assert groups.width.mean()["north", True] > 4 * groups.width.mean()["south", False]
    assert frame.width.mean() < 2 * np.quantile(np.abs(frame.y - arrays["value"]), 0.9)


def test_copies_do_not_raise_the_highest_coverage():
    version = fit_model(pd.concat([CHURN_TABLE[:50]] * 4), "churn")
    with pytest.raises(InvalidInputError, match=r"coverage 0.99 needs 99 test rows, and this version has 50.*0.980392"):
        score_frame(version, CHURN_TABLE[:1], coverage=0.99)
    assert len(score_frame(version, CHURN_TABLE[:1], coverage=0.980392)["prediction_set"]) > 0
