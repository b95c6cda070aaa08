"""The preview of a `/train` request's body, as a task of a scoring subprocess."""

from iris_service.service.jobs.request import TrainingRequest
from iris_service.service.scoring.process import TaskContext
from iris_service.storage.registry import open_registry
from iris_service.training.preview import preview_table
from iris_service.training.preview_schemas import Preview


def preview_body(context: TaskContext, store_location: str, request: TrainingRequest) -> Preview:
    limits = context.settings
    settings, source = request.parse_body(context.body, limits.max_rows)
    registry = open_registry(store_location)
    return preview_table(registry, request.model_name, source, settings, limits, limits.max_rows, limits.max_body_bytes)
