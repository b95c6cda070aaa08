"""The drift of a file."""

from typing import BinaryIO

from iris_service.models.drift.report import DriftReport, build_drift_report
from iris_service.service.checks.skipped_rows import SkippedRowCounter
from iris_service.service.codecs.tables import decode_file
from iris_service.service.inference import InferenceSession
from iris_service.service.loaded_model import LoadedModel
from iris_service.service.options import InputOptions, ScoringOptions
from iris_service.service.scoring.pipeline import RowCountCallback, compute_table_block_rows
from iris_service.storage.registry import ModelRegistry


def check_drift(
    registry: ModelRegistry,
    model_name: str,
    options: InputOptions,
    file: BinaryIO,
    on_rows: RowCountCallback,
    max_bytes: int | None = None,
    thread_count: int = 1,
) -> DriftReport:
    """A missing cell is counted in any feature, because a rise in them is drift."""
    model = LoadedModel(*registry.read_version(model_name, options.version))
    reference, counter = model.version.get_drift_reference(), SkippedRowCounter()
    scoring_options = ScoringOptions(invalid=options.invalid, missing="impute")
    session = InferenceSession(model, scoring_options, [counter.add_outputs], thread_count)
    decoded = decode_file(file, options, model.record_decoder, allow_absent=False, max_bytes=max_bytes)
    counts = reference.create_empty_counts()
    for _, outputs in session.predict_blocks(decoded.iterate_batches(compute_table_block_rows(session), on_rows)):
        counts += model.count_bins(outputs)
    counter.require_scored_rows()
    return build_drift_report(model.version, counts, counter.skipped_count)
