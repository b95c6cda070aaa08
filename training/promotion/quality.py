"""Whether a candidate predicts or clusters as well as the live version."""

import numpy as np

from iris_service.models.kmeans import KMeans, KMeansClusterer
from iris_service.models.metadata import Comparison, Losses
from iris_service.models.scaler import MIN_SCALE
from iris_service.models.version import ModelVersion
from iris_service.training.evaluation.metrics import MIN_IMPROVEMENT, describe_baseline, get_loss_name
from iris_service.training.promotion.comparison import compare_own_tests
from iris_service.training.promotion.probes import generate_probe_rows
from iris_service.training.promotion.reasons import RejectionReason
from iris_service.training.promotion.translation import translate_rows

_MIN_LIVE_IMPROVEMENT = 0.03  # As a fraction of the baseline's loss.
_STANDARD_ERRORS = 3
_RELATIVE_TOLERANCE = 0.01
_NEGLIGIBLE_LOSS = 0.005  # As a fraction of the baseline's loss.
_MIN_ROW_FRACTION = 0.5
_MAX_DISTORTION_INCREASE = 0.25
_MAX_DISAGREEMENT = 0.25  # In probability, or in standard deviations of the target.


def compare_with_baseline(candidate: ModelVersion, live: ModelVersion) -> RejectionReason | None:
    """If the live version is hardly better than its baseline either, the paired comparison decides."""
    (loss, baseline_loss), (live_loss, live_baseline_loss) = get_test_losses(candidate), get_test_losses(live)
    if loss < (1 - MIN_IMPROVEMENT) * baseline_loss or live_loss > (1 - _MIN_LIVE_IMPROVEMENT) * live_baseline_loss:
        return None
    return RejectionReason(
        "no_better_than_guessing",
        f"its test {get_loss_name(live.schema)}, {loss:.4g}, is no better than the {baseline_loss:.4g} of "
        f"{describe_baseline(live.schema)}",
    )


def compare_losses(candidate: ModelVersion, live: ModelVersion, comparison: Comparison) -> RejectionReason | None:
    held_out = live.held_out_rows
    assert held_out
    live_rows, new_rows = comparison.live_rows, comparison.new_rows
    loss_name, baseline_loss = get_loss_name(live.schema), get_test_losses(live)[1]
    if (
        live_rows
        and new_rows
        and is_worse(_swap_versions(new_rows), baseline_loss)
        and is_worse(live_rows, baseline_loss, standard_errors=1)  # The tables clearly differ, so less is enough.
    ):
        return RejectionReason(
            "less_accurate",
            f"each version wins on its own rows: its {loss_name} is {_format_losses(live_rows)} on the live version's, "
            f"and {_format_losses(new_rows)} on its own. Either the target has truly changed, or the new table's "
            "labels or features are wrong",
        )

    # A tuned or classic candidate can score few of the live version's rows if it was fitted on most of them.
    has_same_table = not live_rows or 2 * live_rows.rows < len(held_out.targets)
    own_tests = compare_own_tests(candidate, live) if has_same_table else None
    row_count, live_row_count = _count_distinct_rows(candidate), _count_distinct_rows(live)
    has_few_rows = row_count < _MIN_ROW_FRACTION * live_row_count
    for losses, subject in [
        (live_rows, "the live version's test rows"),
        (new_rows, "its own test rows"),
        (own_tests, "each version's own test rows"),
    ]:
        if not losses:
            continue
        figures = f"its {loss_name} is {_format_losses(losses)} on {subject}"
        if has_few_rows and losses is live_rows and is_worse(losses, baseline_loss, standard_errors=0):
            clause = f"it has {row_count:,} distinct rows against the live version's {live_row_count:,}, and {figures}"
            return RejectionReason("too_few_rows", clause)
        if is_worse(losses, baseline_loss):
            return RejectionReason("less_accurate", figures)
    return None


def is_worse(losses: Losses, baseline_loss: float, standard_errors: float = _STANDARD_ERRORS) -> bool:
    """Whether the candidate's loss is higher by a margin that is both material and significant."""
    if losses.standard_error is None:
        return False
    margin = _RELATIVE_TOLERANCE * losses.live + _NEGLIGIBLE_LOSS * baseline_loss
    return losses.candidate - losses.live > margin + standard_errors * losses.standard_error


def _swap_versions(losses: Losses) -> Losses:
    return losses.model_copy(update={"live": losses.candidate, "candidate": losses.live})


def _format_losses(losses: Losses) -> str:
    return f"{losses.candidate:.4g} against {losses.live:.4g}"


def _count_distinct_rows(version: ModelVersion) -> int:
    return version.metadata.data.rows - (version.metadata.data.duplicate_rows or 0)


def get_test_losses(version: ModelVersion) -> tuple[float, float]:
    """The version's loss and its baseline's. Format 1 has no baseline, but has the test rows' class frequencies."""
    metrics = version.metadata.metrics
    if metrics.test and metrics.baseline:
        return metrics.test.loss, metrics.baseline.loss
    assert metrics.network
    class_sizes = np.array([sum(row) for row in metrics.network.confusion if any(row)], np.float64)
    frequencies = class_sizes / class_sizes.sum()
    return metrics.network.test_loss, float(-frequencies @ np.log(frequencies))


def compare_predictions(candidate: ModelVersion, live: ModelVersion) -> RejectionReason | None:
    """For a live version that was imported without its rows."""
    rows = generate_probe_rows(live)
    predictions = candidate.get_predictor().predict_target(translate_rows(rows, live.schema, candidate.schema))
    live_predictions = live.get_predictor().predict_target(rows)
    if classes := live.schema.classes:
        predictions = predictions[list(map(candidate.schema.classes.index, classes))]
        difference, unit = np.abs(predictions - live_predictions).sum(axis=0).mean() / 2, "in probability"
    else:
        deviation = max(get_test_losses(live)[1], MIN_SCALE)
        difference, unit = np.abs(predictions - live_predictions).mean() / deviation, "deviations of the target"
    if difference > _MAX_DISAGREEMENT:
        return RejectionReason(
            "less_accurate",
            f"it differs from the live version by {difference:.2g} {unit} on typical rows, and that version was "
            "imported without test rows; check the labels and the units",
        )
    return None


def compare_distortion(candidate: ModelVersion, live: ModelVersion) -> RejectionReason | None:
    clusterer, live_clusterer = candidate.get_clusterer(), live.get_clusterer()
    if clusterer.k != live_clusterer.k:
        clause = f"it changes the number of clusters from {live_clusterer.k} to {clusterer.k}"
        return RejectionReason("clusters_changed", clause)
    rows = live.rows.sample.rows if live.rows else generate_probe_rows(live)
    number_count = len(live.schema.find_features("number"))

    def compute_mean_distortion(estimator: KMeansClusterer) -> float:
        """On the live version's rows, in the live version's scale."""
        inputs = estimator.encode_inputs(translate_rows(rows, live.schema, estimator.schema).T)
        scale = np.r_[live_clusterer.parameters.scale[:number_count], estimator.parameters.scale[number_count:]]
        clusters = estimator.parameters.assign_clusters(inputs)
        return float((KMeans(estimator.parameters.centroids, scale).compute_distances(inputs, clusters) ** 2).mean())

    distortion, live_distortion = compute_mean_distortion(clusterer), compute_mean_distortion(live_clusterer)
    if distortion > (1 + _MAX_DISTORTION_INCREASE) * live_distortion + 1e-9:
        return RejectionReason(
            "looser_clusters",
            f"its distortion on the live version's rows is {distortion:.3g} a row, "
            f"where the live version's is {live_distortion:.3g}; check the units",
        )
    return None
