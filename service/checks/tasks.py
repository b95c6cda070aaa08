"""The checks of an HTTP request's body, as tasks of a scoring subprocess."""

from functools import partial

from iris_service.core.errors import UnreadableInputError
from iris_service.models.drift.report import DriftReport
from iris_service.models.metadata import Evaluation
from iris_service.service.checks.drift import check_drift
from iris_service.service.checks.evaluation import evaluate_file
from iris_service.service.codecs.uploads import extract_file
from iris_service.service.options import EvaluationOptions, InputOptions
from iris_service.service.scoring.limits import RowSize, check_row_count
from iris_service.service.scoring.process import TaskContext
from iris_service.storage.registry import open_registry


def check_body(
    context: TaskContext,
    store_location: str,
    model_name: str,
    options: InputOptions,
    content_type: str,
    class_count: int,
) -> DriftReport | Evaluation:
    if not context.body:
        raise UnreadableInputError("The body is empty: send a table, or an array of rows.")
    registry, file = open_registry(store_location), extract_file(context.body, content_type)
    check_size = partial(check_row_count, RowSize(number_count=class_count, byte_count=0), context.settings)
    max_bytes = context.settings.max_body_bytes
    if isinstance(options, EvaluationOptions):
        return evaluate_file(registry, model_name, options, file, check_size, max_bytes)
    return check_drift(registry, model_name, options, file, check_size, max_bytes)
