import json
import re

import numpy as np
import pytest
from sklearn.calibration import calibration_curve

from iris_service.training.report.html import render_report
from iris_service.training.report.maps import MapBuilder
from iris_service.training.report.regions import compute_regions
from tests.support.data import FLOWERS, fit_model
from tests.support.mixed import CHURN_TABLE


def test_regions_partition_the_plane():
    centroids = np.random.default_rng(0).uniform(size=(30, 2))
    polygons = compute_regions(-2 * centroids, (centroids**2).sum(axis=1), np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]]))
    areas = [
        (polygon[:, 0] @ np.roll(polygon[:, 1], -1) - polygon[:, 1] @ np.roll(polygon[:, 0], -1)) / 2
        for polygon in polygons
    ]
    assert sum(areas) == pytest.approx(1)
    assert [np.linalg.norm(centroids - polygon.mean(axis=0), axis=1).argmin() for polygon in polygons] == list(
        range(30)
    )


def test_neuron_boundary_has_probability_one_half(classic_version):
    figures = MapBuilder(classic_version, classic_version.rows).build_neuron_maps()
    assert [title for title, _ in figures] == [
        "After step 1",
        "After step 2",
        "After step 3",
        "At the end, step 100,000",
    ]
    first, second = (region["corners"] for region in figures[-1][1]["regions"])
    boundary = np.array([[6.262, 2.872, *corner] for corner in first if np.isclose(corner, second).all(axis=1).any()])
    assert classic_version.estimators["neuron"].parameters.compute_probabilities(boundary.T)[1] == pytest.approx(
        [0.5, 0.5]
    )


def test_kmeans_boundary_is_equidistant_from_both_centroids():
    version = fit_model(FLOWERS, "scaled", k=2)
    first, second = (
        region["corners"] for region in MapBuilder(version, version.rows).build_kmeans_maps(2)[-1][1]["regions"]
    )
    row, kmeans = version.scaler.mean.copy(), version.get_clusterer(2).parameters
    plane = [version.metadata.data.features.index(name) for name in version.metadata.plane]
    row[plane] = next(corner for corner in first if np.isclose(corner, second).all(axis=1).any())
    first_distance, second_distance = np.linalg.norm((kmeans.centroids - row) / kmeans.scale, axis=1)
    assert first_distance == pytest.approx(second_distance)


def test_report_for_one_feature_and_no_classes():
    html = render_report(fit_model(FLOWERS[["petal_length"]], "line", k=3))
    assert "K-means, k = 3" in html
    assert "<h2>Network" not in html


def extract_figures(html):
    return {title: json.loads(text) for title, text in re.findall(r"aria-label=\"([^\"]*)\" data-figure='(.*?)'", html)}


def test_plots_suit_the_task(churn_version, revenue_version):
    classification, regression = map(extract_figures, map(render_report, [churn_version, revenue_version]))
    assert list(classification)[:4] == ["Feature importance", "ROC", "Precision against recall", "Calibration"]
    assert list(regression)[:3] == ["Feature importance", "Actual against predicted", "Residuals"]

    (roc,), (residuals,) = classification["ROC"]["series"], regression["Residuals"]["series"]
    assert np.trapezoid(roc["y"], roc["x"]) == pytest.approx(churn_version.metadata.metrics.test.roc_auc, abs=0.002)
    assert np.mean(np.square(residuals["y"])) ** 0.5 == pytest.approx(revenue_version.metadata.metrics.test.rmse)

    held_out, index = churn_version.rows.held_out, churn_version.schema.positive_index
    frequencies, probabilities = calibration_curve(
        held_out.test.labels == index, held_out.predictions[index], n_bins=10, strategy="uniform"
    )
    (points,) = classification["Calibration"]["series"]
    np.testing.assert_allclose(np.interp(points["x"], probabilities, frequencies), points["y"], atol=1e-9)


def test_names_in_warnings_importance_and_profiles_stay_text():
    markup = "<img src=x>'"
    table = CHURN_TABLE.assign(**{markup: CHURN_TABLE.churn + markup}).replace({"churn": {"Yes": f"Yes{markup}"}})
    version = fit_model(table, "markup", target="churn", k=2, positive_class=f"Yes{markup}")
    assert version.metadata.warnings[0].feature == markup
    assert "<img src=x>" not in render_report(version)
