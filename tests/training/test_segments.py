import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_score

from tests.support.data import FEATURES, FLOWERS, decode_frame, fit_model
from tests.support.mixed import CUSTOMERS, MIXED_TYPES


def create_blobs(count):
    centres = 12 * np.eye(count)
    return pd.DataFrame(make_blobs(400, centers=centres, random_state=0)[0]).add_prefix("f")


def assign_clusters(version, frame):
    return version.get_clusterer().predict(decode_frame(version, frame))["cluster"]


@pytest.mark.parametrize(("count", "settings"), [(3, {"task": "cluster"}), (6, {"k": "auto"})])
def test_auto_finds_the_number_of_blobs(count, settings):
    metrics = fit_model(create_blobs(count), "blobs", **settings).metadata.metrics
    assert list(metrics.kmeans) == [count]
    assert list(metrics.silhouettes) == list(range(2, 11))
    assert metrics.kmeans[count].silhouette == pytest.approx(max(metrics.silhouettes.values()))


def test_auto_skips_a_k_that_only_isolates_an_outlier():
    frame = create_blobs(3)
    frame.loc[len(frame)] = 150
    sizes = next(iter(fit_model(frame, "blobs", k="auto").metadata.metrics.kmeans.values())).sizes
    assert sorted(sizes)[-2] > 100


def test_silhouette_equals_scikit_learns(tuned_version):
    for k, metrics in tuned_version.metadata.metrics.kmeans.items():
        rows = FLOWERS[FEATURES].to_numpy()
        clusters = tuned_version.get_clusterer(k).predict(rows)["cluster"]
        assert metrics.silhouette == pytest.approx(silhouette_score(rows, clusters))


def test_profiles_are_in_the_tables_units_and_categories():
    frame = CUSTOMERS[list(MIXED_TYPES)]
    version = fit_model(frame, "customers", task="cluster", k=4)
    profiles = version.metadata.metrics.kmeans[4].profiles
    for (_, rows), profile in zip(frame.groupby(assign_clusters(version, frame)), profiles, strict=True):
        assert (profile["spend"].value, profile["spend"].overall) == (
            round(rows.spend.mean()),
            round(frame.spend.mean()),
        )
        assert profile["joined"].value == str(rows.joined.mean().date())
        for name in "plan", "member":
            value = profile[name].value
            assert (rows[name] == value).sum() == rows[name].value_counts().max()
            expected = (rows[name] == value).mean(), (frame[name] == value).mean()
            assert (profile[name].share, profile[name].overall) == pytest.approx(expected, abs=0.001)


def test_profile_of_a_tiny_cluster_is_empty():
    frame = create_blobs(2)
    frame.loc[len(frame)] = 500
    metrics = fit_model(frame, "blobs", k=2).metadata.metrics.kmeans[2]
    assert dict(zip(metrics.sizes, map(len, metrics.profiles), strict=True)) == {400: 2, 1: 0}
