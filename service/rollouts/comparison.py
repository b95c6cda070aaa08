"""Scoring requests with both the live version and its shadow, in a subprocess.

Each version decodes the request itself, because a shadow may know categories that the live version does not.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from iris_service.core.arrays import BoolArray
from iris_service.core.errors import ApplicationError
from iris_service.core.outputs import Outputs, OutputType
from iris_service.service.inference import InferenceSession
from iris_service.service.loaded_model import LoadedModel, VersionKey
from iris_service.service.model_cache import ModelCache
from iris_service.service.scoring.pipeline import score_body
from iris_service.service.scoring.process import TaskContext
from iris_service.service.scoring.request import InferenceRequest
from iris_service.storage.registry import open_registry
from iris_service.tables.documents import parse_json

_MODEL_CACHE_BYTES = 2**28  # Versions that are requested by number get a quarter of it.
_VALUE_TOLERANCE = 0.5  # As a fraction of the live version's test RMSE.

type ShadowRequest = tuple[InferenceRequest, bytes]  # With its body.


@dataclass(slots=True)
class ShadowResult:
    scored: int = 0  # This and `failed` count requests.
    failed: int = 0
    compared_rows: int = 0
    agreed_rows: int = 0
    cpu_seconds: float = 0


class _Predictions(NamedTuple):
    is_valid: BoolArray  # For each row.
    values: np.ndarray  # For each valid row: a label, a value or a cluster.


def compare_requests(
    context: TaskContext,
    store_location: str,
    live_key: VersionKey,
    shadow_number: int,
    requests: Sequence[ShadowRequest],
) -> ShadowResult:
    start_time, result = time.process_time(), ShadowResult()
    model_cache = _get_model_cache(store_location)
    live, shadow = (
        asyncio.run(model_cache.get_model(live_key.model_name, number))
        for number in (live_key.version_number, shadow_number)
    )
    for request, bodies in _group_single_objects(requests):
        try:
            expected, actual = (_collect_predictions(context, model, request, bodies) for model in (live, shadow))
        except ApplicationError:
            result.failed += len(bodies)
            continue
        result.scored += len(bodies)
        result.compared_rows += len(expected.values)
        result.agreed_rows += _count_agreements(expected, actual, _get_tolerance(live, request))
    result.cpu_seconds = time.process_time() - start_time
    return result


@cache
def _get_model_cache(store_location: str) -> ModelCache:
    """The subprocess loads the versions itself, which keeps that work out of the worker.

    A numbered version never changes, so one from a remote store is not validated again.
    """
    registry = open_registry(store_location)
    return ModelCache(registry, _MODEL_CACHE_BYTES, "polled" if registry.blobs.is_remote else "inline")


def _group_single_objects(requests: Sequence[ShadowRequest]) -> list[tuple[InferenceRequest, list[bytes]]]:
    """Single objects with the same options are scored as one batch."""
    objects, others = defaultdict(list), []
    for request, body in requests:
        if request.is_single_object(body):
            objects[request].append(body)
        else:
            others.append((request, [body]))
    return [*objects.items(), *others]


def _collect_predictions(
    context: TaskContext, model: LoadedModel, request: InferenceRequest, bodies: list[bytes]
) -> _Predictions:
    if request.options.is_explained:  # It is costly, and does not change the prediction.
        request = replace(request, options=request.options.model_copy(update={"explain": False}))
    predictions = [_Predictions(np.empty(0, bool), np.empty(0))]
    session = InferenceSession(
        model, request.options, [lambda model, outputs: predictions.append(_extract_predictions(outputs))]
    )
    if len(bodies) > 1:
        session.predict(session.decode_records(list(map(parse_json, bodies))), keep_invalid=True)
    else:
        for _ in score_body(session, request, bodies[0], context.settings).chunks:
            pass  # The rows are scored as the chunks are consumed.
    return _Predictions(*map(np.concatenate, zip(*predictions, strict=True)))


def _extract_predictions(outputs: Outputs) -> _Predictions:
    spec = outputs.specs[0]
    values = outputs.arrays[spec.name]
    if spec.type is OutputType.LABEL:
        values = np.array(spec.labels, object)[values]
    return _Predictions(outputs.is_valid, values)


def _get_tolerance(live: LoadedModel, request: InferenceRequest) -> float | None:
    """None for labels and clusters, which must be equal."""
    scores = live.version.metadata.metrics.test
    is_value = request.options.select_estimator(live.version).output_specs[0].type is OutputType.NUMBER
    return _VALUE_TOLERANCE * scores.loss if scores and is_value else None


def _count_agreements(expected: _Predictions, actual: _Predictions, tolerance: float | None) -> int:
    """A row that only the live version can score is a disagreement."""
    first = expected.values[actual.is_valid[expected.is_valid]]
    second = actual.values[expected.is_valid[actual.is_valid]]
    return int(np.count_nonzero(first == second if tolerance is None else np.abs(first - second) <= tolerance))
