"""The promotion rule, as a pure function of a candidate and the live version.

A table with swapped labels, or in other units, scores well on its own test rows. So each version is also scored on the
other's.
"""

from iris_service.models.metadata import Comparison, Decision
from iris_service.models.version import ModelVersion
from iris_service.training.promotion.comparison import compare_on_rows
from iris_service.training.promotion.inputs import compare_inputs
from iris_service.training.promotion.quality import (
    compare_distortion,
    compare_losses,
    compare_predictions,
    compare_with_baseline,
)
from iris_service.training.promotion.reasons import RejectionReason
from iris_service.training.promotion.shift import compare_feature_scales
from iris_service.training.settings import PromotionMode


def decide_promotion(
    mode: PromotionMode, candidate: ModelVersion, live: ModelVersion | int | None, candidate_number: int
) -> Decision:
    """`live` is only a version number if that version cannot be loaded."""
    reason = comparison = None
    if isinstance(live, int):
        reason = RejectionReason("live_damaged", f"the live version, {live}, cannot be loaded to compare it with")
    elif live and not (reason := compare_inputs(candidate, live)):
        comparison = _compare_versions(candidate, live)
        if mode == "auto":
            reason = _compare_quality(candidate, live, comparison)

    if mode == "never":
        reason = RejectionReason("never", "promote is never")
    elif live is None:
        return Decision(promoted=True, reason_code="first_version", reason="The model had no live version.")
    elif mode == "always":
        message = "It went live because promote is always."
        return Decision(promoted=True, reason_code="always", reason=message, comparison=comparison)
    if reason is None:
        message = "It passed every check against the live version."
        return Decision(promoted=True, reason_code="passed", reason=message, comparison=comparison)
    name = candidate.metadata.model
    remediation = f"run `iris-service promote {candidate_number} --model {name}`, or POST /models/{name}/promote"
    message = f"It was held because {reason.clause}. To promote it anyway, {remediation}."
    return Decision(promoted=False, reason_code=reason.code, reason=message, comparison=comparison)


def _compare_versions(candidate: ModelVersion, live: ModelVersion) -> Comparison | None:
    """Without a fold index, the live version may have been fitted on any of the candidate's rows."""
    if not (held_out := live.held_out_rows):
        return None
    return Comparison(
        live_rows=compare_on_rows(candidate, live, owner=live),
        new_rows=compare_on_rows(candidate, live, owner=candidate) if held_out.fitted else None,
    )


def _compare_quality(
    candidate: ModelVersion, live: ModelVersion, comparison: Comparison | None
) -> RejectionReason | None:
    if candidate.schema.task == "cluster":
        return compare_distortion(candidate, live) or compare_feature_scales(candidate, live)
    return (
        compare_feature_scales(candidate, live)
        or compare_with_baseline(candidate, live)
        or (compare_losses(candidate, live, comparison) if comparison else compare_predictions(candidate, live))
    )
