"""Choosing where a request of many rows is scored: on the event loop, or in a subprocess."""

from iris_service.service.buffers import Buffer
from iris_service.service.codecs.response import EncodedResponse
from iris_service.service.dispatch.costs import MAX_INLINE_BYTES, estimate_cost, is_inline
from iris_service.service.inference import InferenceService, InferenceSession
from iris_service.service.loaded_model import LoadedModel
from iris_service.service.monitoring.row_counts import RowCounts
from iris_service.service.monitoring.traffic import TrafficRecorder
from iris_service.service.rollouts.recorder import RequestRecorder
from iris_service.service.scoring.pipeline import score_body
from iris_service.service.scoring.pool import SubprocessPool
from iris_service.service.scoring.process import Task, TaskContext
from iris_service.service.scoring.request import InferenceRequest
from iris_service.service.settings import ServerSettings
lazy from iris_service.service.checks.skipped_rows import SkippedRowCounter  # Only a subprocess uses it.


class ScoringDispatcher:
    def __init__(
        self,
        inference: InferenceService,
        settings: ServerSettings,
        pool: SubprocessPool,
        traffic: TrafficRecorder,
        recorder: RequestRecorder,
    ) -> None:
        self._inference = inference
        self._settings = settings
        self._pool = pool
        self._traffic = traffic
        self._recorder = recorder

    async def score_request(
        self, request: InferenceRequest, routing_key: bytes | None, body: Buffer, body_prefix: bytes, output: Buffer
    ) -> EncodedResponse:
        """Write the response's content to `output`. `body_prefix` is the first `MAX_INLINE_BYTES` of `body`."""
        router = await self._inference.open_router(request.model_name, request.options, request.is_monitored)
        session = router.select_session(routing_key)
        body_copy = await body.read(body.size) if self._recorder.needs_body(router.rollout, body.size) else None
        try:
            response = await self._score_body(session, request, body, body_prefix, output)
        except Exception:
            self._recorder.record_requests(request, session.model, router.rollout, [], error_count=1)
            raise
        self._recorder.record_requests(request, session.model, router.rollout, [body_copy])
        return response

    async def _score_body(
        self, session: InferenceSession, request: InferenceRequest, body: Buffer, body_prefix: bytes, output: Buffer
    ) -> EncodedResponse:
        if is_inline(session, request, body.size, body_prefix):
            response = score_body(session, request, body_prefix, self._settings)
            for chunk in response.chunks:
                await output.write(chunk)
            return response

        subprocess = self._pool.select_subprocess(estimate_cost(session, body.size), body_prefix)
        if request.options.is_explained and not (
            subprocess is self._pool.small and _is_one_row(request, body, body_prefix, session.model)
        ):
            subprocess = self._pool.explanation
        task = Task(f"{__name__}:{score_in_subprocess.__name__}", [request], session.model)
        result: tuple[EncodedResponse, RowCounts] = await subprocess.run_task(task, body, output)
        response, row_counts = result
        if request.is_monitored:
            self._traffic.add_counts(session.model, row_counts)
        return response


def score_in_subprocess(context: TaskContext, request: InferenceRequest) -> tuple[EncodedResponse, RowCounts]:
    """The response is returned without its chunks."""
    assert context.model
    row_counts = RowCounts(with_histograms=context.settings.drift)
    counter = SkippedRowCounter()
    session = InferenceSession(context.model, request.options, [row_counts.add_outputs, counter.add_outputs])
    response = score_body(session, request, context.body, context.settings)
    for chunk in response.chunks:
        context.write_output(chunk)
    if request.response_format in ("csv", "parquet"):
        counts = {"scored": row_counts.by_label.total(), "failed": counter.skipped_count, "unusual": row_counts.unusual}
        response = response._replace(row_counts=counts)
    return response._replace(chunks=()), row_counts


def _is_one_row(request: InferenceRequest, body: Buffer, body_prefix: bytes, model: LoadedModel) -> bool:
    """Whether the body is JSON with too few values for two rows."""
    is_json = body.size <= MAX_INLINE_BYTES and not request.needs_table_codec(body_prefix)
    return is_json and body_prefix.count(b",") < 2 * model.feature_count - 1
