"""A worker's queue of requests for shadows. No request waits for it, or can fail because of it."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from iris_service.core.errors import ApplicationError
from iris_service.service.loaded_model import VersionKey
from iris_service.service.monitoring.flusher import Flusher
from iris_service.service.rollouts.counter import RolloutCounter
from iris_service.service.scoring.process import ScoringSubprocess, Task
from iris_service.service.scoring.request import InferenceRequest
from iris_service.storage.state import Rollout
lazy from iris_service.service.rollouts.comparison import ShadowRequest, ShadowResult, compare_requests

_MAX_QUEUED_REQUESTS = 1000
_MAX_QUEUED_BYTES = 4 * 2**20
# Priority does not protect a worker from its container's CPU quota, so the subprocess sleeps for this multiple of
# the time that it has used.
_THROTTLE_FACTOR = 9


class ShadowQueue:
    def __init__(self, store_location: str, subprocess: ScoringSubprocess, counter: RolloutCounter) -> None:
        self._store_location = store_location
        self._subprocess = subprocess
        self._counter = counter
        self._requests: dict[tuple[VersionKey, Rollout], list[ShadowRequest]] = defaultdict(list)
        self._request_count = self._byte_count = 0
        self._flusher = Flusher(self._compare_queued_requests)

    def has_capacity(self, byte_count: int) -> bool:
        return self._request_count < _MAX_QUEUED_REQUESTS and self._byte_count + byte_count <= _MAX_QUEUED_BYTES

    def add_requests(
        self, live: VersionKey, rollout: Rollout, request: InferenceRequest, bodies: Sequence[bytes | None]
    ) -> None:
        """`live` has answered each of `bodies`. None marks one that there was no capacity to copy."""
        dropped_count = 0
        for body in bodies:
            if body is None or not self.has_capacity(len(body)):
                dropped_count += 1
                continue
            self._requests[live, rollout].append((request, body))
            self._request_count += 1
            self._byte_count += len(body)
        if dropped_count:
            self._counter.add_dropped(live.model_name, rollout, dropped_count)
        self._flusher.schedule()

    async def close(self) -> None:
        await self._flusher.cancel()
        for (live, rollout), requests in self._requests.items():
            self._counter.add_dropped(live.model_name, rollout, len(requests))

    async def _compare_queued_requests(self) -> None:
        for live, rollout in list(self._requests):
            requests = self._requests[live, rollout][:]  # They stay queued meanwhile, so that `close` counts them.
            result = await self._run_comparison(live, rollout, requests)
            del self._requests[live, rollout][: len(requests)]
            if not self._requests[live, rollout]:
                del self._requests[live, rollout]
            self._request_count -= len(requests)
            self._byte_count -= sum(len(body) for _, body in requests)
            self._counter.add_shadow_result(live.model_name, rollout, result)
            await asyncio.sleep(_THROTTLE_FACTOR * result.cpu_seconds)

    async def _run_comparison(self, live: VersionKey, rollout: Rollout, requests: list[ShadowRequest]) -> ShadowResult:
        function = f"{compare_requests.__module__}:{compare_requests.__name__}"
        task = Task(function, [self._store_location, live, rollout.version, requests])
        try:
            result: ShadowResult = await self._subprocess.run_task(task)
        except ApplicationError, OSError:
            return ShadowResult(failed=len(requests))
        return result
