"""The one inference path. Every interface and input format resolves, validates and scores through here."""

import hashlib
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from iris_service.core.batch import FeatureBatch
from iris_service.core.errors import ApplicationError
from iris_service.core.outputs import CLUSTER_INDEX, UNUSUAL, Outputs
from iris_service.core.threads import map_in_threads
from iris_service.service.loaded_model import LoadedModel
from iris_service.service.model_cache import Deployment, ModelCache
from iris_service.service.options import ScoringOptions
from iris_service.storage.state import Rollout

type Observer = Callable[[LoadedModel, Outputs], None]


@dataclass(frozen=True, slots=True)
class _Lookup:
    target: tuple[str, bool]  # A model's name, and `is_monitored`.
    options: ScoringOptions
    is_current: Callable[[], bool]
    router: SessionRouter


class InferenceService:
    def __init__(self, model_cache: ModelCache, observers: Sequence[Observer]) -> None:
        self._model_cache = model_cache
        self._observers = observers
        self._last_lookup: _Lookup | None = None

    async def open_session(self, model_name: str, options: ScoringOptions, thread_count: int) -> InferenceSession:
        """Resolve the version that will score the whole request, whatever rollout there is."""
        model = await self._model_cache.get_model(model_name, options.version)
        return InferenceSession(model, options, self._observers, thread_count)

    async def open_router(self, model_name: str, options: ScoringOptions, is_monitored: bool) -> SessionRouter:
        """As `open_session`, for requests that a rollout applies to. Unless `is_monitored`, nothing observes them."""
        deployment = await self._model_cache.get_deployment(model_name, options.version)
        return self._create_router(deployment, options, is_monitored)

    def find_router(self, model_name: str, options: ScoringOptions, is_monitored: bool) -> SessionRouter | None:
        """As `open_router`, or None if that would have to wait for the store."""
        last = self._last_lookup
        if last and last.options is options and last.target == (model_name, is_monitored) and last.is_current():
            return last.router
        self._last_lookup = None
        if not (deployment := self._model_cache.find_deployment(model_name, options.version)):
            return None
        router = self._create_router(deployment, options, is_monitored)
        self._last_lookup = _Lookup((model_name, is_monitored), options, deployment.is_current, router)
        return router

    def _create_router(self, deployment: Deployment, options: ScoringOptions, is_monitored: bool) -> SessionRouter:
        model, rollout, canary, _ = deployment
        if not is_monitored:
            return SessionRouter(InferenceSession(model, options, ()))
        canary_session = None
        if canary:
            with suppress(ApplicationError):  # It lacks what `options` ask for, such as a k, so it gets no share.
                canary_session = InferenceSession(canary, options, self._observers)
        return SessionRouter(InferenceSession(model, options, self._observers), rollout, canary_session)


class SessionRouter(NamedTuple):
    """Gives each request to one version."""

    session: InferenceSession
    rollout: Rollout | None = None
    canary_session: InferenceSession | None = None

    def select_session(self, routing_key: bytes | None) -> InferenceSession:
        """A key that gets the canary still gets it at a larger share. Each version's canary has other keys."""
        if not (self.canary_session and self.rollout and self.rollout.share):
            return self.session
        if routing_key:
            digest = hashlib.sha256(b"%d %b" % (self.rollout.version, routing_key)).digest()
            fraction = int.from_bytes(digest[:6]) / 2**48
        else:
            fraction = random.random()
        return self.canary_session if fraction < self.rollout.share else self.session


class InferenceSession:
    """One version and estimator, for all the batches of one request.

    It is separate from `InferenceService` because a request can only be decoded once its version's schema is known.
    """

    def __init__(
        self, model: LoadedModel, options: ScoringOptions, observers: Sequence[Observer], thread_count: int = 1
    ) -> None:
        self.model = model
        self.thread_count = thread_count
        self.options = options
        self.imputes = options.missing == "impute"
        self._observers = observers
        self._estimator = options.select_estimator(model.version)
        self.output_specs = self._estimator.output_specs
        self._postprocessors = options.create_postprocessors(model)
        for spec, _ in self._postprocessors:
            if spec not in self.output_specs:
                self.output_specs = (*self.output_specs, spec)

    def decode_records(self, records: list[Any], offset: int = 0) -> FeatureBatch:
        """JSON rows. `offset` is the index of the first in the whole input."""
        return self.model.record_decoder.decode(records, offset, allow_absent=self.imputes)

    def predict(self, batch: FeatureBatch, *, keep_invalid: bool = False, with_cluster: bool = False) -> Outputs:
        """Validate and score `batch`, and notify the observers.

        Args:
            keep_invalid: Return invalid rows in `Outputs.errors`, even where the `invalid` option would raise.
            with_cluster: Add the default clustering's `cluster` array, if the estimator does not give one.
        """
        return self._notify_observers(self._compute_outputs(batch, keep_invalid, with_cluster))

    def predict_blocks[T](self, blocks: Iterable[tuple[T, FeatureBatch]]) -> Iterator[tuple[T, Outputs]]:
        """As `predict` for each batch, on `thread_count` threads. The observers run in order, in the caller's."""
        scored_blocks = map_in_threads(
            lambda block: (block[0], self._compute_outputs(block[1])), blocks, self.thread_count
        )
        return ((block, self._notify_observers(outputs)) for block, outputs in scored_blocks)

    def _compute_outputs(self, batch: FeatureBatch, keep_invalid: bool = False, with_cluster: bool = False) -> Outputs:
        model = self.model
        rows, errors, is_imputed, is_complete = model.validator.validate(batch, self.imputes)
        if errors and not keep_invalid and self.options.invalid == "error":
            can_skip = self.options.supports_skip and batch.row_count > 1
            remediation = "; correct it, or set invalid to skip to score the other rows" if can_skip else ""
            raise errors.create_error(errors.indices, remediation)

        arrays = self._estimator.predict(rows, None, is_complete)
        for spec, compute_output in self._postprocessors:
            arrays[spec.name] = compute_output(rows, arrays)
        if is_imputed is not None:
            arrays[UNUSUAL.name] = arrays[UNUSUAL.name] | is_imputed
        if with_cluster and CLUSTER_INDEX.name not in arrays:
            name = CLUSTER_INDEX.name
            arrays[name] = model.version.get_clusterer().predict(rows, [name], is_complete)[name]
        return Outputs(model.name, model.version_number, self.output_specs, rows, arrays, errors)

    def _notify_observers(self, outputs: Outputs) -> Outputs:
        for observer in self._observers:
            observer(self.model, outputs)
        return outputs
