"""Recording each finished scoring request against its version."""

import asyncio
from collections.abc import Sequence

from iris_service.service.loaded_model import LoadedModel, VersionKey
from iris_service.service.monitoring.requests import RequestCounter
from iris_service.service.rollouts.counter import RolloutCounter
from iris_service.service.rollouts.shadow import ShadowQueue
from iris_service.service.scoring.request import InferenceRequest
from iris_service.storage.state import Rollout


class RequestRecorder:
    def __init__(
        self, request_counter: RequestCounter, rollout_counter: RolloutCounter, shadow_queue: ShadowQueue
    ) -> None:
        self._request_counter = request_counter
        self._rollout_counter = rollout_counter
        self._shadow_queue = shadow_queue

    def needs_body(self, rollout: Rollout | None, byte_count: int) -> bool:
        return bool(rollout and not rollout.share) and self._shadow_queue.has_capacity(byte_count)

    def record_requests(
        self,
        request: InferenceRequest,
        model: LoadedModel,
        rollout: Rollout | None,
        answered_bodies: Sequence[bytes | None],
        error_count: int = 0,
    ) -> None:
        """`answered_bodies` has an item for each request that succeeded. It may be None unless `needs_body`."""
        if not request.is_monitored:
            return
        self._request_counter.add_version_requests(model.key, len(answered_bodies) + error_count, error_count)
        if rollout:  # The event loop's next iteration comes after the response is sent.
            loop = asyncio.get_running_loop()
            loop.call_soon(self._add_to_rollout, request, model.key, rollout, answered_bodies, error_count)

    def _add_to_rollout(
        self,
        request: InferenceRequest,
        key: VersionKey,
        rollout: Rollout,
        answered_bodies: Sequence[bytes | None],
        error_count: int,
    ) -> None:
        count = len(answered_bodies) + error_count
        self._rollout_counter.add_requests(key.model_name, rollout, key.version_number, count, error_count)
        if not rollout.share:
            self._shadow_queue.add_requests(key, rollout, request, answered_bodies)
