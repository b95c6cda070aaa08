"""Scoring together the small requests that arrive in one iteration of the event loop.

NumPy takes about as long for one row as for thirty, so this raises throughput with no added wait.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched

from iris_service.service.codecs.response import EncodedResponse
from iris_service.service.dispatch.costs import has_small_response, is_inline
from iris_service.service.inference import InferenceService, InferenceSession, SessionRouter
from iris_service.service.rollouts.recorder import RequestRecorder
from iris_service.service.scoring.pipeline import score_arrays, score_body, score_objects
from iris_service.service.scoring.request import InferenceRequest
from iris_service.service.settings import ServerSettings
from iris_service.tables.documents import parse_json

# A single row's JSON, another response in one chunk, an error, or None if it needs `ScoringDispatcher`.
type Result = bytes | EncodedResponse | Exception | None

_MAX_JOINED_ARRAYS = 16


class QueuedBody:
    """One request's part of a micro-batch. Once `is_cancelled`, it is neither scored nor counted."""

    __slots__ = "content", "is_cancelled", "on_result", "record", "routing_key"

    def __init__(self, content: bytes, routing_key: bytes | None, on_result: Callable[[Result], None]) -> None:
        self.content = content
        self.routing_key = routing_key
        self.on_result = on_result
        self.is_cancelled = False
        self.record: object = None  # Set for a single row.


class MicroBatcher:
    def __init__(self, inference: InferenceService, settings: ServerSettings, recorder: RequestRecorder) -> None:
        self._inference = inference
        self._settings = settings
        self._recorder = recorder
        self._open_batches: dict[tuple[InferenceRequest, bool], list[QueuedBody]] = {}
        self._loading_tasks: set[asyncio.Task[None]] = set()

    def submit_body(self, request: InferenceRequest, body: QueuedBody, is_alone: bool = False) -> None:
        """Arrange a call of `body.on_result`, or raise. With `is_alone`, no other request can join its batch."""
        if is_single := request.is_single_object(body.content):
            body.record = parse_json(body.content)
        if is_alone:
            self._score_batch(request, [body])
        elif bodies := self._open_batches.get((request, is_single)):
            bodies.append(body)
        else:
            self._open_batches[request, is_single] = [body]
            asyncio.get_running_loop().call_soon(self._close_batch, request, is_single)

    async def score_object(self, request: InferenceRequest, content: bytes, routing_key: bytes | None) -> bytes:
        """For `content` that `is_single_object`."""
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self.submit_body(
            request,
            QueuedBody(content, routing_key, lambda result: None if future.done() else future.set_result(result)),
        )
        if isinstance(result := await future, Exception):
            raise result
        assert isinstance(result, bytes)
        return result

    def _close_batch(self, request: InferenceRequest, is_single: bool) -> None:
        # The batch closes before its version is resolved, so that no later request can get a stale version.
        self._score_batch(request, self._open_batches.pop((request, is_single)))

    def _score_batch(self, request: InferenceRequest, bodies: list[QueuedBody]) -> None:
        try:
            router = self._inference.find_router(request.model_name, request.options, request.is_monitored)
        except Exception as error:
            _fail_bodies(bodies, error)
            return
        if router:
            self._route_bodies(request, router, bodies)
        else:
            task = asyncio.create_task(self._load_and_route_bodies(request, bodies))
            self._loading_tasks.add(task)
            task.add_done_callback(self._loading_tasks.discard)

    async def _load_and_route_bodies(self, request: InferenceRequest, bodies: list[QueuedBody]) -> None:
        try:
            router = await self._inference.open_router(request.model_name, request.options, request.is_monitored)
        except Exception as error:
            _fail_bodies(bodies, error)
        else:
            self._route_bodies(request, router, bodies)

    def _route_bodies(self, request: InferenceRequest, router: SessionRouter, bodies: list[QueuedBody]) -> None:
        accepted = []
        for body in bodies:
            if body.is_cancelled:
                continue
            if body.record is not None or _is_small(request, router, body.content):
                accepted.append(body)
            else:
                body.on_result(None)
        if router.canary_session:
            bodies_by_session = defaultdict(list)
            for body in accepted:
                bodies_by_session[router.select_session(body.routing_key)].append(body)
            for session, session_bodies in bodies_by_session.items():
                self._answer_bodies(request, router, session, session_bodies)
        elif accepted:
            self._answer_bodies(request, router, router.session, accepted)

    def _answer_bodies(
        self, request: InferenceRequest, router: SessionRouter, session: InferenceSession, bodies: Sequence[QueuedBody]
    ) -> None:
        results: Iterable[Result]
        if bodies[0].record is None:
            results = self._score_contents(request, session, [body.content for body in bodies])
        else:
            try:
                results = score_objects(session, [body.record for body in bodies])
            except Exception as error:
                results = [error] * len(bodies)
        answered = []
        for body, result in zip(bodies, results, strict=True):
            body.on_result(result)
            if not isinstance(result, Exception):
                answered.append(body.content)
        self._recorder.record_requests(request, session.model, router.rollout, answered, len(bodies) - len(answered))

    def _score_contents(
        self, request: InferenceRequest, session: InferenceSession, contents: list[bytes]
    ) -> Iterator[Result]:
        for group in batched(contents, _MAX_JOINED_ARRAYS, strict=False):
            can_join = len(group) > 1 and request.allows_micro_batch
            responses = score_arrays(session, group, self._settings) if can_join else None
            for index, content in enumerate(group):
                try:
                    response = responses[index] if responses else score_body(session, request, content, self._settings)
                    yield EncodedResponse([b"".join(response.chunks)], *response[1:])
                except Exception as error:
                    yield error


def _is_small(request: InferenceRequest, router: SessionRouter, content: bytes) -> bool:
    """For both sides of a canary, because routing a request twice would skew the share."""
    return all(
        is_inline(session, request, len(content), content) and has_small_response(session, request, len(content))
        for session in (router.session, router.canary_session)
        if session
    )


def _fail_bodies(bodies: Sequence[QueuedBody], error: Exception) -> None:
    for body in bodies:
        if not body.is_cancelled:
            body.on_result(error)
